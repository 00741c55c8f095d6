"""The names that are the same in every release of Serving."""

from knative_stack.kube.objects import CONFIG_MAP, DEPLOYMENT, ObjectRef

SERVING_NAMESPACE = "knative-serving"

KNATIVE_SERVICE = ("serving.knative.dev", "Service")
SERVICE_API_VERSION = "serving.knative.dev/v1"
DOMAIN_MAPPING = ("serving.knative.dev", "DomainMapping")
DOMAIN_MAPPING_API_VERSION = "serving.knative.dev/v1beta1"
DOMAIN_CLAIM = ("networking.internal.knative.dev", "ClusterDomainClaim")
DOMAIN_CLAIM_API_VERSION = "networking.internal.knative.dev/v1alpha1"
REVISION = ("serving.knative.dev", "Revision")
CONFIGURATION = ("serving.knative.dev", "Configuration")
ROUTE = ("serving.knative.dev", "Route")
# The object that Knative creates for the ingress to implement, for each Route and each DomainMapping.
INGRESS = ("networking.internal.knative.dev", "Ingress")
INGRESS_API_VERSION = DOMAIN_CLAIM_API_VERSION
SERVICE_LABEL = "serving.knative.dev/service"
REVISION_LABEL = "serving.knative.dev/revision"
VISIBILITY_LABEL = "networking.knative.dev/visibility"
MIN_SCALE = "autoscaling.knative.dev/min-scale"
MAX_SCALE = "autoscaling.knative.dev/max-scale"
MIN_VERSION_VARIABLE = "KUBERNETES_MIN_VERSION"
QUEUE_IMAGE_KEY = "queue-sidecar-image"
USER_CONTAINER = "user-container"
SERVICE_NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"

ACTIVATOR = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "activator")
CONTROLLER = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "controller")
WEBHOOK = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "webhook")
QUEUE_IMAGE = ObjectRef("caching.internal.knative.dev", "Image", SERVING_NAMESPACE, "queue-proxy")


def config_map(name: str) -> ObjectRef:
    """Return a reference to a ConfigMap in Serving's namespace."""
    return ObjectRef(*CONFIG_MAP, SERVING_NAMESPACE, name)


# The stack's own two ConfigMaps. Existing clusters have them, so these names cannot change.
RECEIPT = config_map("knative-stack-receipt")
INVENTORY = config_map("knative-stack-inventory")


NETWORK = config_map("config-network")
