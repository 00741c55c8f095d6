import pytest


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
        ("config-autoscaler", "max-scale", "ten", "expected a number"),
        ("config-autoscaler", "scale-to-zero-grace-period", 30, "a duration with its unit"),
        ("config-features", "kubernetes.podspec-affinity", True, "expected enabled, allowed or disabled"),
        ("config-gc", "_example", "x", "is documentation"),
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
