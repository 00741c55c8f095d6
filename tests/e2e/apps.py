"""A stack with no approval whose manifests a test edits, and short ways to write objects."""

import contextlib
import json

from harness.project import Project
from tests.e2e.observe import nothing_written, one

UP = ("up", "--yes", "--skip-preview")
PVC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
ANY_FIELDS = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}
# A prelude with which the differ lists the objects that change, and none of their fields.
BREAK_THE_DIFFER = """import knative_stack.changes, knative_stack.gate
compare = knative_stack.gate.compare
def without_fields(*args):
    changes = compare(*args)
    for ref, change in changes.objects.items():
        changes.objects[ref] = knative_stack.changes.ObjectChange(ref, knative_stack.changes.Action.CHANGE)
    return changes
knative_stack.gate.compare = without_fields
"""


def thing(api_version, kind, name, **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, **body}


def config_map(name, **data):
    return thing("v1", "ConfigMap", name, data=data)


def secret(name, **values):
    return thing("v1", "Secret", name, stringData=values)


def template(name, container=(), **pod):
    main = {"name": "main", "image": f"dev.local/{name}:1", **dict(container)}
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [main], **pod}}


def deployment(name, container=(), spec=(), **pod):
    body = {"selector": {"matchLabels": {"app": name}}, "template": template(name, container, **pod), **dict(spec)}
    return thing("apps/v1", "Deployment", name, spec=body)


def knative_service(name, container=(), **pod):
    return thing("serving.knative.dev/v1", "Service", name, spec={"template": template(name, container, **pod)})


def custom_kind(kind, api_version="example.com/v1", **version):
    """A CRD with these fields in its one version."""
    (group, name), plural = api_version.split("/"), f"{kind.lower()}s".replace("xys", "xies")
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    # The API server asks this of a CRD in one of Kubernetes' own groups.
    approval = {"api-approved.kubernetes.io": "unapproved, made up"} if group.endswith(".k8s.io") else {}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"} | ({"annotations": approval} if approval else {}),
        "spec": spec | {"versions": [{"name": name, "served": True, "storage": True, **version}]},
    }


def storage_class(name, **annotations):
    """A claim of this class is ready without a volume, until a pod needs it."""
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": annotations},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }


class Apps:
    """The manifests by key and the config, as last applied."""

    def __init__(self, project, config=(), **manifests):
        self.project, self.config, self.manifests = project, dict(config), manifests

    def write(self, config=(), **manifests):
        """Writes them with these changes. A manifest that is None is left out."""
        objects = [obj for obj in (self.manifests | manifests).values() if obj]
        text = "\n---\n".join(json.dumps(obj, ensure_ascii=False) for obj in objects)
        (self.project.folder / "apps.yaml").write_text(text)
        self.project.configure({"manifests": ["apps.yaml"]} | self.config | dict(config))

    def apply(self, config=(), **manifests):
        self.manifests, self.config = self.manifests | manifests, self.config | dict(config)
        self.write()
        if "approval" in self.config:
            self.project.cli("approve", "--key", "founder", "--yes")
        return self.project.up()


def as_user(project, name):
    """The same project, with a kubeconfig that impersonates the user."""
    kubeconfig = json.loads(project.sandbox.kubeconfig.read_text())
    kubeconfig["users"][0]["user"]["as"] = name
    (file := project.folder / f"{name}.kubeconfig").write_text(json.dumps(kubeconfig))
    limited = Project(project.folder, project.sandbox, project.source)
    limited.env = project.env | {"KUBECONFIG": str(file)}
    return limited


def uid(project, name, *where):
    return one(project, name, *where)["metadata"]["uid"]


def listed(project):
    """The report's objects, each with its action and the paths of its fields."""
    objects = project.report()["change"]["objects"]
    return {entry["object"]: (entry["action"], [field["path"] for field in entry["fields"]]) for entry in objects}


def stopped(project, *command):
    """The output of an `up`, or another command, that fails cleanly and writes nothing."""
    with nothing_written(project):
        output = project.pulumi(*(command or UP), fails=True)
    assert "Traceback" not in output
    assert "KeyboardInterrupt" not in output
    return output


@contextlib.contextmanager
def with_prelude(project, lines):
    """Has the program begin with these lines."""
    program = project.folder / "__main__.py"
    sound = program.read_text()
    program.write_text(lines + sound)
    try:
        yield
    finally:
        program.write_text(sound)
