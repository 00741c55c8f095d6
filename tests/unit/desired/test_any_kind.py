"""What kubectl applies is taken with the same result, and what it does not is named for what it is."""

import pytest

from knative_stack.config import validate
from knative_stack.desired import build, load_desired
from knative_stack.errors import ConfigError
from knative_stack.releases import Store
from tests.unit.desired.test_manifests import SECRET, read, service, write


def thing(api_version, kind, namespace=None, **body):
    metadata = {"name": "a"} | ({"namespace": namespace} if namespace is not None else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def crd(kind, scope):
    spec = {"group": "example.com", "scope": scope, "names": {"kind": kind}, "versions": [{"name": "v1"}]}
    return thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec=spec) | {"metadata": {"name": kind}}


@pytest.mark.parametrize(
    ("obj", "without", "with_one"),
    [
        (thing("v1", "ServiceAccount"), "ServiceAccount/default/a", "ServiceAccount/store/a"),
        (thing("v1", "ServiceAccount", ""), "ServiceAccount/default/a", "ServiceAccount/store/a"),
        (thing("v1", "ServiceAccount", "own"), "ServiceAccount/own/a", "ServiceAccount/own/a"),
        (service(), "Service/default/web", "Service/store/web"),
        (thing("v1", "Namespace"), "Namespace/a", "Namespace/a"),
        (thing("rbac.authorization.k8s.io/v1", "ClusterRole", "stray"), "ClusterRole/a", "ClusterRole/a"),
        (thing("caching.internal.knative.dev/v1alpha1", "Image"), "Image/default/a", "Image/store/a"),
        (thing("example.com/v1", "Local"), "Local/default/a", "Local/store/a"),
        (thing("example.com/v1", "Global", "stray"), "Global/a", "Global/a"),
    ],
)
def test_an_object_goes_into_the_namespace_where_kubectl_puts_it(real, folder, objects_of, obj, without, with_one):
    write(folder, "a.yaml", obj)
    write(folder, "crds.yaml", {"kind": "List", "items": [crd("Local", "Namespaced"), crd("Global", "Cluster")]})
    others = objects_of(manifests=["crds.yaml"]).keys()
    assert objects_of(manifests=["a.yaml", "crds.yaml"]).keys() - others == {without}
    assert objects_of(manifests=[{"path": "a.yaml", "namespace": "store"}, "crds.yaml"]).keys() - others == {with_one}


@pytest.mark.parametrize(("served", "name"), [(True, "Thing/store/a"), (False, "Thing/a"), (None, "Thing/store/a")])
def test_the_cluster_is_asked_only_about_a_kind_that_nothing_else_defines(folder, stack_of, release, served, name):
    write(folder, "a.yaml", {"kind": "List", "items": [thing("example.com/v1", "Thing"), thing("v1", "ConfigMap")]})
    stack = stack_of(manifests=[{"path": "a.yaml", "namespace": "store"}])
    desired = build(stack, release, {("example.com/v1", "Thing"): served}.__getitem__)
    assert set(map(str, desired.causes)) == {name, "ConfigMap/store/a"}


def test_one_folder_can_go_into_several_namespaces(folder, objects_of):
    write(folder, "app/a.yaml", thing("v1", "ConfigMap"))
    objects = objects_of(manifests=[{"path": "app", "namespace": name} for name in ("blue", "green")])
    assert {"ConfigMap/blue/a", "ConfigMap/green/a"} <= objects.keys()


def test_an_entry_is_stored_as_it_was_written(stack_of):
    written = ["a.yaml", {"path": "b", "namespace": "store"}]
    config = stack_of(manifests=written).config
    assert config.written()["manifests"] == written
    assert validate(config.written()) == config


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"path": "a", "namespace": "Store"}, 'manifests[0].namespace: found "Store", expected a namespace'),
        ({"namespace": "store"}, "manifests[0]: needs a path or a url"),
        ({"path": "a", "namespce": "store"}, 'Did you mean "namespace"?'),
    ],
)
def test_a_mistake_in_an_entry_is_named(error_of, entry, message):
    assert message in error_of(manifests=[entry])


@pytest.mark.parametrize(
    "obj",
    [
        thing("backup.example.com/v1", "SnapshotClass", driver="csi.example.com", retention={"days": 3}),
        thing("iam.example.com/v1", "Role", "store", spec={"reads": True}),
        thing("vault.example.com/v1", "Secret", "store", data={"not base64": [1]}, stringData={"a": 1}),
        thing("example.com/v1", "DenyList", "store", spec={"hosts": ["a.test"]}),
        thing("isindir.github.com/v1alpha3", "SopsSecret", "store", spec={}, sops={"version": "3.9.0"}),
        thing("v1", "PodTemplate", "store", template={"spec": {}}),
    ],
    ids=lambda obj: obj["kind"],
)
def test_any_kind_is_taken_as_it_is(tmp_path, obj):
    assert read(tmp_path, obj) == ([obj], "")


def test_a_custom_resources_own_field_can_be_patched(folder, objects_of):
    write(folder, "a.yaml", thing("example.com/v1", "Thing", driver="old"))
    objects = objects_of(manifests=["a.yaml"], patches=[{"target": "Thing/a", "patch": {"driver": "new"}}])
    assert objects["Thing/a"]["driver"] == "new"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SECRET + "stringData:\n  a: ENC[AES256_GCM,data:x]\nsops: {mac: x}", "a.yaml:1: is encrypted with SOPS"),
        (
            "kind: Pod\nmetadata:\n  name: {{ .Release.Name }}",
            "a.yaml:3: is not YAML: a key must be a plain string. With",
        ),
        ("{{- if .Values.on }}\nkind: Pod\n{{- end }}", "looks like a Helm template"),
        ("kind: Pod\nmetadata:\n  labels:\n    {{- include 'a' . | nindent 4 }}", "looks like a Helm template"),
        ("kind: Pod\nmetadata: {name: '{{ .Release.Name }}'}", "is a template, such as Helm's"),
        ("kind: Pod\nmetadata: {name: a, namespace: '${NAMESPACE}'}", "is a template"),
        (thing("skaffold/v4beta11", "Config", build={}), "is config for Skaffold"),
        ("apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster", "is config for kind"),
        ("apiVersion: v1\nkind: Config\nusers: []", "is config for kubectl"),
        ("services:\n  web: {image: a}", "is config for Docker Compose"),
        ("replicaCount: 2", "has no apiVersion and no kind"),
        (thing("example.com/v1", "DenyList", items=["a.test"]), "kubectl takes this DenyList for a list"),
        (thing("example.com/v1", "Menu", items=["tea"]), "Menu/a has items, so kubectl and Pulumi take it for a list"),
    ],
)
def test_a_file_that_is_no_manifest_is_named_for_what_it_is(tmp_path, content, message):
    objects, problems = read(tmp_path, content)
    assert message in problems
    assert not objects


def test_a_helm_chart_is_named_even_where_its_templates_are_plain_yaml(folder, error_of):
    write(folder, "chart/Chart.yaml", "apiVersion: v2\nname: a")
    write(folder, "chart/templates/a.yaml", thing("v1", "ConfigMap", data={"a": "{{ .Values.a }}"}))
    assert error_of(manifests=["chart"]).count("is part of a Helm chart") == 2


@pytest.mark.parametrize("product", ["Serving", "Eventing"])
def test_the_operator_may_not_install_a_product_a_second_time(real, folder, stack_of, product):
    write(folder, "a.yaml", thing("operator.knative.dev/v1beta1", f"Knative{product}", "knative"))
    with pytest.raises(ConfigError, match=f"a.yaml:1: .* install {product} a second time"):
        load_desired(stack_of(manifests=["a.yaml"], eventing={"version": "v1.22.2"}), Store(folder))


def test_the_operator_may_install_eventing_if_the_stack_does_not(folder, objects_of):
    write(folder, "a.yaml", thing("operator.knative.dev/v1beta1", "KnativeEventing", "knative"))
    assert "KnativeEventing/knative/a" in objects_of(manifests=["a.yaml"])
