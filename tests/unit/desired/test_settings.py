"""What `check` says of settings. tests/e2e/test_settings.py compares the same table with Knative's webhook."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from knative_stack.desired import build
from knative_stack.desired.settings import Note
from knative_stack.knative.catalog import settings_tables
from knative_stack.knative.settings.model import Setting
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import CONFIG_MAP
from knative_stack.releases import Store, load_release

LOCKED = ["v1.15.0", "v1.21.1", "v1.22.0", "v1.22.1", "v1.23.0"]


def test_booleans_and_numbers_become_the_strings_that_knative_reads(objects_of):
    objects = objects_of(configMaps={"config-autoscaler": {"enable-scale-to-zero": False, "max-scale": 10}})
    data = objects["ConfigMap/knative-serving/config-autoscaler"]["data"]
    assert (data["enable-scale-to-zero"], data["max-scale"]) == ("false", "10")


def test_the_ingress_class_is_always_kouriers(objects_of):
    data = objects_of()["ConfigMap/knative-serving/config-network"]["data"]
    assert data["ingress-class"] == "kourier.ingress.networking.knative.dev"


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("config-autoscaler", "max-scael", 10, 'Did you mean "max-scale"?'),
        ("config-autoscaler", "max-scale", "ten", "expected an integer"),
        ("config-autoscaler", "scale-to-zero-grace-period", 30, "a duration with its unit"),
        ("config-features", "kubernetes.podspec-affinity", True, "expected enabled, allowed or disabled"),
        ("config-gc", "retain-since-create-time", "7d", "the longest unit is h"),
        ("config-domain", "example.com", {"selector": {"app": "shop"}}, "put | after the key"),
        ("config-deployment", "registries-skipping-tag-resolving", ["a.local", "b.local"], "with commas"),
        ("config-gc", "_example", "x", "is only documentation"),
        ("config-network", "ingress-class", "istio", "which is always set"),
    ],
)
def test_a_setting_that_knative_would_ignore_or_refuse_is_refused(error_of, name, key, value, message):
    error = error_of(configMaps={name: {key: value}})
    assert error.startswith(f"configMaps.{name}.{key}: ")
    assert message in error


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        ({"config-autoscaler": {"pod-autoscaler-class": "hpa"}}, "no new revision becomes Ready"),
        ({"config-gc": {"colour": "red"}}, "does not document this key"),
        ({"config-domain": {"a.example.com": "", "b.example.com": ""}}, "b.example.com: is never used"),
        ({"config-autoscaler": {"enable-scale-to-zero": False, "scale-to-zero-grace-period": "1m"}}, "does nothing"),
        ({"config-network": {"external-domain-tls": "Enabled"}}, "every Service is cluster-local"),
    ],
)
def test_a_setting_that_cannot_mean_what_it_seems_to_is_warned_of(advice_of, maps, message):
    assert message in advice_of(configMaps=maps)


def test_keys_of_the_users_own_are_taken(advice_of):
    assert not advice_of(
        configMaps={"config-domain": {"exemple.com": ""}, "config-logging": {"loglevel.mine": "debug"}}
    )


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("config-gc", {"max-non-active-revisions": 10}, "min-non-active-revisions at its default of 20 with max-non"),
        ("config-domain", {"apps.example.com": "192.0.2.10"}, "no address goes here"),
        ("config-defaults", {"revision-timeout-seconds": 900}, "max-revision-timeout-seconds at its default of 600"),
        ("config-autoscaler", {"max-scale-limit": 10}, "expected max-scale to be from 1 to the limit"),
        ("config-autoscaler", {"stable-window": "5s"}, "from 6s to 1h"),
        ("config-deployment", {"progressDeadline": "soon"}, "a duration of whole seconds"),
        ("config-network", {"domain-template": "{{.name}}.{{.Domain}}"}, "there is no field .name"),
        ("config-logging", {"loglevel.controller": "verbose"}, "expected debug, info"),
    ],
)
def test_a_setting_on_which_a_process_would_exit_is_refused(error_of, name, data, message):
    error = error_of(configMaps={name: data})
    assert error.startswith(f"configMaps.{name}.{next(iter(data))}: ")
    assert message in error


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"enable-proxy-protocol": "on"}, "expected true or false"),
        ({"trusted-hops-count": -1}, "unsigned"),
        ({"listen-ip-addresses": "0.0.0.0, everywhere"}, "expected IP addresses"),
        ({"extauthz-host": "auth", "extauthz-protocol": "grpc"}, "an address with its port"),
        ({"extauthz-host": "auth:70000", "extauthz-protocol": "grpc"}, "an address with its port"),
        ({"extauthz-host": "auth:9000"}, "with no extauthz-protocol"),
        ({"tracing-endpoint": "http://otel/v1/traces"}, "an address with its port"),
        ({"tracing-endpoint": "http://otel:4317", "tracing-sampling-rate": 2}, "from 0 to 1"),
    ],
)
def test_kouriers_settings_are_judged_although_no_webhook_judges_them(real, error_of, data, message):
    error = error_of(configMaps={"config-kourier": data})
    assert message in error
    assert "No webhook validates this" in error


def test_a_key_that_kourier_reads_only_with_another_may_be_empty_without_it(real, advice_of):
    assert not advice_of(configMaps={"config-kourier": {"extauthz-host": "", "extauthz-failure-mode-allow": ""}})


def test_leader_election_that_cannot_start_is_refused(real, error_of):
    assert "the lease duration to exceed" in error_of(configMaps={"config-leader-election": {"lease-duration": "30s"}})


def test_a_patch_that_removes_the_queue_image_is_refused(error_of):
    patch = {"target": "ConfigMap/knative-serving/config-deployment", "patch": {"data": {"queue-sidecar-image": None}}}
    assert error_of(patches=[patch]).startswith("patches[0]: found no queue-sidecar-image, expected an image.")


def test_a_patch_that_deletes_a_config_map_is_warned_of(advice_of):
    target = "ConfigMap/knative-serving/config-features"
    advice = advice_of(patches=[{"target": target, "patch": {"$patch": "delete"}}])
    assert advice.startswith(f"patches[0]: leaves out {target}, so the stack sets none of its keys")


@pytest.mark.parametrize("target", ["Service/kourier-system/kourier", "Deployment/knative-serving/controller"])
def test_a_patch_that_deletes_what_serves_is_warned_of(advice_of, target):
    advice = advice_of(patches=[{"target": target, "patch": {"$patch": "delete"}}])
    assert advice.startswith(f"patches[0]: leaves out {target}. Unless something else")


@pytest.mark.parametrize("text", ["admin: [", "envoy.yaml", ""])
def test_envoys_bootstrap_must_be_a_yaml_mapping(real, error_of, advice_of, text):
    assert "expected the whole file" in error_of(configMaps={"kourier-bootstrap": {"envoy-bootstrap.yaml": text}})
    assert not advice_of(configMaps={"kourier-bootstrap": {"envoy-bootstrap.yaml": "admin: {}"}})


def test_an_old_spelling_is_taken_with_a_note(stack_of, release):
    [note] = build(stack_of(configMaps={"config-deployment": {"progressDeadline": "120s"}}), release).advice
    assert isinstance(note, Note)
    assert "is the old spelling of progress-deadline" in note.message


def test_an_old_spelling_that_the_new_one_overrides_is_warned_of(advice_of):
    both = {"progressDeadline": "0s", "progress-deadline": "120s"}
    assert "which is also set and takes precedence" in advice_of(configMaps={"config-deployment": both})


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("config-observability", {"metrics.backend-destination": "none"}, "Knative reads it up to 1.18"),
        ("config-features", {"kubernetes.podspec-volumes-ephemeral": "enabled"}, "Knative reads it from 1.23 on"),
        ("config-kourier", {"extauthz-pack-as-byte": True}, 'does not read it. Did you mean "extauthz-pack-as-bytes"'),
        ("config-kourier", {"certs-secret-name": "wildcard"}, "expected both or neither"),
        ("config-network", {"mesh-compatibility-mode": "yes"}, "Knative uses its default instead"),
    ],
)
def test_what_this_release_ignores_is_a_warning(real, advice_of, name, data, message):
    assert message in advice_of(configMaps={name: data})


def test_keys_are_known_without_the_example(advice_of, error_of):
    patches = [{"target": "ConfigMap/knative-serving/config-gc", "patch": {"data": {"_example": None}}}]
    assert not advice_of(patches=patches, configMaps={"config-gc": {"min-non-active-revisions": 5}})
    assert "Did you mean" in error_of(patches=patches, configMaps={"config-gc": {"min-nonactive-revisions": 5}})


def test_each_version_reads_its_own_values():
    secure = {"secure-pod-defaults": "AllowRootBounded"}
    assert Settings("config-features", secure, "v1.15.0").fault("secure-pod-defaults")
    assert not Settings("config-features", secure, "v1.21.1").fault("secure-pod-defaults")
    assert Settings("config-tracing", {"backend": "zipkin"}, "v1.15.0").broken_rules()
    assert not Settings("config-tracing", {"backend": "zipkin"}, "v1.22.0").broken_rules()


@pytest.mark.parametrize("version", LOCKED)
def test_every_example_of_every_locked_release_is_read_and_valid(real, version, tmp_path):
    unread = set()
    for ref, obj in load_release(version, Store(tmp_path)).objects.items():
        if ref.type == CONFIG_MAP and "_example" in obj["data"]:
            example = yaml.load(obj["data"]["_example"], yaml.BaseLoader) or {}
            read = Settings(ref.name, example | obj["data"], version)
            unread |= {key for key in example if not read.setting(key)}
            assert [key for key in example if read.fault(key)] == []
            assert read.broken_rules() == []
    assert unread <= {"extauthz-pack-as-byte"}


ROWS = [(name, row.key) for name, rows in settings_tables().items() for row in rows if isinstance(row, Setting)]
PIECES = [
    "{{",
    "}}",
    "{",
    "}",
    "[",
    "]",
    ": ",
    "\n",
    "- ",
    "1",
    ".",
    "e",
    "s",
    "-",
    "*a",
    "&a ",
    "!!",
    '"',
    "2001-13-45",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join))
def test_any_text_is_either_a_value_or_a_fault(text):
    for name, key in ROWS:
        read = Settings(name, {key: text})
        if read.fault(key):
            assert read[key] == Settings(name, {})[key]
        else:
            assert all(rule in read.rules for rule in read.broken_rules())


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("config-domain", {"Apps.Example.com": ""}, 'found the domain "Apps.Example.com", expected a host name'),
        ("config-domain", {"my_apps.example.com": "selector: {a: b}"}, "expected a host name"),
        ("config-domain", {".example.com": ""}, "expected a host name"),
        ("config-domain", {"a" * 64 + ".com": ""}, "at most 63 between two dots"),
        ("config-network", {"domain-template": "{{.Name}}_{{.Namespace}}.{{.Domain}}"}, "gives a host name"),
        ("config-network", {"domainTemplate": "{{.Name}}.{{.Domain}}:8080"}, "gives a host name"),
        ("config-network", {"tag-template": "{{.Tag}}.-{{.Name}}"}, "gives a host name"),
        ("config-network", {"default-external-scheme": "https://"}, "a scheme alone"),
        ("config-defaults", {"container-name-template": "App-{{.Name}}"}, "gives a container's name"),
        ("config-defaults", {"revision-cpu-request": "2", "revision-cpu-limit": "1"}, "at most the limit"),
        ("config-defaults", {"revision-memory-limit": "-1Gi"}, "0 or more"),
        ("config-deployment", {"queue-sidecar-cpu-limit": "10m"}, "at its default of 25m"),
    ],
)
def test_a_setting_that_parses_and_produces_what_cannot_work_is_refused(error_of, name, data, message):
    error = error_of(configMaps={name: data})
    assert error.startswith(f"configMaps.{name}.{next(iter(data))}: ")
    assert message in error
    assert "Knative would accept it" in error


def test_a_service_whose_host_would_be_too_long_is_refused(error_of, advice_of):
    maps = {
        "config-domain": {"example.com.": ""},
        "config-network": {"domain-template": "{{.Name}}-{{.Namespace}}.{{.Domain}}"},
    }
    assert not advice_of(configMaps=maps, services={f"default/{'a' * 55}": {"image": "a"}})
    assert "would get the host" in error_of(configMaps=maps, services={f"default/{'a' * 56}": {"image": "a"}})
