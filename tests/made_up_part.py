"""A part that no release has, to show that one value and a file are all that a new part needs.

It has a namespace and a webhook of its own, and a Deployment and a ConfigMap that are named like Serving's.
"""

from pathlib import Path

from knative_stack.knative.model import Part, StartupSetting, Webhook
from knative_stack.knative.serving.product import SERVING
from knative_stack.kube.objects import CONFIG_MAP, DEPLOYMENT, ObjectRef
from knative_stack.releases import Store
from knative_stack.releases.lock import GITHUB, asset_url

CONTROLLER = ObjectRef(*DEPLOYMENT, "lantern", "controller")
SETTINGS = ObjectRef(*CONFIG_MAP, "lantern", "config-gc")
CONFIGURATION = ObjectRef("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "", "hook.lantern.example")

LANTERN = Part(
    name="lantern",
    title="Lantern",
    repository="example/lantern",
    file="6-lantern.yaml",
    landmark=CONTROLLER,
    addon="lantern",
    webhooks=(Webhook(CONFIGURATION, CONTROLLER, ("lantern.example",)),),
    runtime_fields={SETTINGS: (("data", "leader"),)},
    startup_settings=(StartupSetting(SETTINGS, ("colour",), (CONTROLLER,)),),
)

# To which a test adds it.
PARTS = SERVING.parts

FILE = """\
apiVersion: v1
kind: Namespace
metadata: {name: lantern}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: config-gc, namespace: lantern}
data: {leader: nobody, colour: white}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
  namespace: lantern
  labels: {app.kubernetes.io/version: "VERSION"}
spec:
  selector: {matchLabels: {app: lantern}}
  template:
    metadata: {labels: {app: lantern}}
    spec:
      containers:
        - {name: controller, image: "images.example/lantern/controller:1", resources: {requests: {cpu: 10m}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook.lantern.example}
webhooks:
  - name: hook.lantern.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: controller, namespace: lantern}}
    rules: [{apiGroups: [lantern.example], apiVersions: [v0], operations: [CREATE], resources: [skeletons]}]
"""


def write_mirror(mirror: Path, store: Store, version: str) -> None:
    """Fill a mirror with the version's locked files, and with this part's."""
    contents = {file.url: store.fetch(file)[1] for file in store.lock.files(version, store.lock.options(version))}
    contents[asset_url(LANTERN, version)] = FILE.replace("VERSION", version.removeprefix("v")).encode()
    for url, content in contents.items():
        path = mirror / url.removeprefix(GITHUB)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
