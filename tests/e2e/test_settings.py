"""The settings table, the flags and the limits, held to Knative's real webhook.

The tests that compare with the webhook can each be run alone. The last three are one story, and run in order.
SETTINGS_CASES=5000 tries more random settings.
"""

import json
import os
import random
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
import yaml

from harness.story import DECLARED, install_by_hand
from knative_stack.cluster.client import ApiError
from knative_stack.config import Stack, validate
from knative_stack.desired import build
from knative_stack.errors import ConfigError
from knative_stack.knative.serving.flags import missing_flags
from knative_stack.knative.serving.limits import excesses
from knative_stack.knative.serving.names import config_map
from tests.e2e.advice import follow_advice
from tests.e2e.observe import one, pods, until
from tests.unit.gated_fields import GATED_FIELDS, service_with

words = str.split

CASES = int(os.environ.get("SETTINGS_CASES", "300"))
JUDGED = words(
    "autoscaler certmanager defaults deployment domain features gc leader-election logging network observability"
)
# The keys come from each `_example` and from this list, so that a key which the table lacks is tried too.
UNDOCUMENTED = {
    "config-deployment": (
        "default-affinity-type queue-sidecar-image progressDeadline digestResolutionTimeout queueSidecarImage "
        "queueSidecarCPURequest queueSidecarMemoryLimit registriesSkippingTagResolving"
    ),
    "config-leader-election": "leaseDuration renewDeadline retryPeriod map-lease-prefix.a",
    "config-network": (
        "autoTLS httpProtocol domainTemplate tagTemplate rolloutDuration autocreateClusterDomainClaims "
        "certificate.class defaultExternalScheme"
    ),
    "config-observability": "runtime-export-interval metrics.backend-destination profiling.enable",
}
NUMBERS = words(
    "0 1 2 5 10 11 19 20 21 100 101 299 300 301 600 601 900 1000 1001 -1 -2 +3 007 0.001 0.01 0.5 1.0 1.5 .5 5. 1e2 "
    "1e999 0x10 0x1p2 1_000 NaN Inf -inf 2147483647 2147483648 4294967296 9223372036854775807 9223372036854775808"
)
DURATIONS = words("0s 1ms 1s 1.5s 5s 6s 6000ms 8s 12s 40s 1m 1m30s .5m 1h 61m 48h -1s +9s 1d 1S 1us 1h1 3000000h")
QUANTITIES = words("25m 100Mi 1Gi 1G 1k 1K 1.5Gi 100mi 1e3 -5m 1Ei 5x")
WORDS = words(
    "true True TRUE tRUE t false F yes on enabled Enabled allowed disabled DISABLED AllowRootBounded auto redirected "
    "none None grpc http/protobuf prometheus stdout prefer-spread-revision-over-nodes debug WARN warning verbose "
    "192.0.2.10 collector.example:4317"
)
TEMPLATES = [
    *("{{.Name}}", "{{.Name}}.{{.Domain}}", "{{.Name}}-{{.Namespace}}.{{.Domain}}\n", "{{.Tag}}-{{.Name}}", "{{.Name"),
    *("{{.name}}", "{{Name}}", "{{}}", "{{end}}", "{{if .Name}}a", "{{if .Name}}a{{else}}b{{end}}", "{{.Name}}/x"),
    *("{{.Name}} {{.Domain}}", "{{.Name}}:x", '{{index .Labels "a"}}x.{{.Domain}}', "{{- .Name -}} .x", "{{/* a */}}x"),
    *("{{.Name | lower}}", '{{printf "%s}}" .Name | len}}', "{{.Annotations.a}}"),
]
DOCUMENTS = [
    *("{}", "[]", "null", "a: {}", "A_b: {}", "a: b", "a: [", '"": {}', "a:\n  selector:\n    b: c\n", "selector: a"),
    *("selector: {a: b}", "selector: {a: 1}", "selector: {a: [b]}", "Selector: [a]", "type: wildcard", "type: {}"),
    *(
        "a: {selector: {b c: d}}",
        "a: {selector: {b: -d}}",
        "a: {selector: {x.example/b: true}}",
        "name: a",
        "name: [a]",
    ),
    *("matchLabels: {a: b}", "matchLabels: a", "matchExpressions: [{key: a, values: b}]", '{"level": "info"}', "# a"),
]
ODD = ["", " ", " 1", "1 ", "true\n", " grpc "]
POOLS = [NUMBERS, DURATIONS, QUANTITIES, WORDS, TEMPLATES, DOCUMENTS, ODD]


@pytest.fixture(scope="module")
def client(project):
    """Knative as kubectl installs it, with one value in it that was written before there was a webhook to deny it."""
    project.kubectl("create", "namespace", "knative-serving")
    project.kubectl("create", "cm", "config-certmanager", "-n", "knative-serving", "--from-literal=issuerRef=acme")
    install_by_hand(project)
    return project.sandbox.client()


def denial(client, method, path, obj):
    """The webhook's reason for denying a dry run, or None."""
    try:
        client.request(method, path, obj, dryRun="All")
    except ApiError as error:
        assert "denied the request" in str(error)  # noqa: PT017
        return str(error)
    return None


def service_denial(client, service):
    """Once Knative has accepted a Service in a dry run, it tries its pod too. That is Kubernetes' verdict."""
    reason = denial(client, "POST", "/apis/serving.knative.dev/v1/namespaces/default/services", service)
    return None if reason and "dry run failed with" in reason else reason


def mistakes(release, name, data):
    """What `check` refuses."""
    try:
        config = validate({"cluster": {"context": "c"}, "version": release.version, "configMaps": {name: data}})
        build(Stack("test", config, Path.cwd()), release)
    except ConfigError as error:
        return error.problems
    return ()


def random_data(rng, examples):
    """Up to three keys, mostly with values of their examples' sort, and now and then with a typo."""
    data = {}
    for key in rng.sample(sorted(examples), rng.randint(1, 3)):
        example = examples[key]
        fitting = [pool for pool in POOLS if example.lower() in map(str.lower, pool)]
        fitting = fitting or [TEMPLATES if "emplate" in key else rng.choice([DOCUMENTS, *POOLS])]
        value = rng.choice(
            [example, example, *(rng.choice(pool) for pool in (fitting[0], fitting[0], rng.choice(POOLS)))]
        )
        data[key[:-1] if rng.random() < 0.03 else key] = value
    return data


def is_deliberately_stricter(name, problem, examples):
    """The mistakes that the webhook lets through, and `check` does not."""
    key = problem.key[-1]
    is_typo = key not in examples and "Did you mean" in problem.message
    is_ignored_value = name == "config-features" or key in ("external-domain-tls", "auto-tls", "autoTLS")
    stops_leader_election = "the lease duration to exceed the renew deadline" in problem.message
    is_unusable = "Knative would accept it" in problem.message
    return is_unusable or is_typo or is_ignored_value or stops_leader_election or key == "ingress-class"


def test_check_and_the_webhook_agree_on_random_settings(client, release, record_property):
    rng, verdicts, disagreements = random.Random(13), Counter(), []
    for _ in range(CASES):
        name = f"config-{rng.choice([*JUDGED, 'autoscaler', 'defaults', 'deployment', 'network', 'observability'])}"
        upstream = release.objects[config_map(name)]
        examples = dict.fromkeys(UNDOCUMENTED.get(name, "").split(), "10s")
        examples |= {key: str(value) for key, value in yaml.safe_load(upstream["data"]["_example"]).items()}
        data = random_data(rng, examples)
        denied = denial(
            client, "PUT", client.path("v1", config_map(name)), upstream | {"data": upstream["data"] | data}
        )
        refused = mistakes(release, name, data)
        in_earnest = [problem for problem in refused if not is_deliberately_stricter(name, problem, examples)]
        verdicts["denied" if denied else "stricter" if refused else "accepted"] += 1
        if (denied and not refused) or (in_earnest and not denied):
            disagreements.append(f"{name} {data}\n  webhook: {denied}\n  check: {list(map(str, refused))}")
    record_property("verdicts", dict(verdicts))
    assert not disagreements, "\n".join(disagreements)
    assert min(verdicts["denied"], verdicts["accepted"]) > CASES / 5


def agree_on(client, settings, services, predicts_denial):
    """Writes the ConfigMaps, compares the webhook's verdict on each Service with the prediction, and resets them."""
    objects = {config_map(name): {"data": data} for name, data in settings.items()}

    def disagreements():
        verdicts = {name: service_denial(client, service) for name, service in services.items()}
        return {n: why for n, why in verdicts.items() if bool(why) != bool(predicts_denial(services[n], objects))}

    for ref, obj in objects.items():
        client.request("PATCH", client.path("v1", ref), obj)
    try:
        # The webhook learns of a new setting a moment after it is written.
        assert any(not disagreements() for _ in range(5)), (settings, disagreements())
    finally:
        for ref, obj in objects.items():
            client.request("PATCH", client.path("v1", ref), {"data": dict.fromkeys(obj["data"])})


def test_the_webhook_denies_a_service_exactly_when_a_flag_is_missing(client, release):
    example = yaml.safe_load(release.objects[config_map("config-features")]["data"]["_example"])
    flags = [flag for flag in example if flag != "secure-pod-defaults"]
    services = {name: service_with(fields) for name, (fields, _) in GATED_FIELDS.items() if name != "ephemeral"}
    rng = random.Random(13)
    mixes = [{flag: rng.choice(["enabled", "allowed", "disabled"]) for flag in flags} for _ in range(2)]
    uniform = [dict.fromkeys(flags, value) for value in ("disabled", "allowed", "enabled")]
    secure = [{"secure-pod-defaults": value} for value in ("enabled", "AllowRootBounded")]
    for features in [{}, *uniform, *secure, *mixes]:
        agree_on(client, {"config-features": features}, services, missing_flags)


def test_the_webhook_denies_a_service_exactly_when_it_exceeds_a_limit(client):
    services = {f"timeout {n}": service_with({"timeoutSeconds": n}) for n in (400, 401, 601)}
    services |= {f"concurrency {n}": service_with({"containerConcurrency": n}) for n in (0, 10, 11, 1001)}
    for key, value in [("max-scale", 0), ("max-scale", 5), ("maxScale", 6), ("initial-scale", 0), ("metric", "cpu")]:
        services[f"{key} {value}"] = service_with({}, {f"autoscaling.knative.dev/{key}": str(value)})
    narrow = {
        "config-defaults": {
            "max-revision-timeout-seconds": "400",
            "container-concurrency": "1",
            "container-concurrency-max-limit": "10",
            "allow-container-concurrency-zero": "false",
        },
        "config-autoscaler": {"max-scale": "5", "max-scale-limit": "5"},
    }
    wide = {
        "config-defaults": {"max-revision-timeout-seconds": "900", "container-concurrency-max-limit": "2000"},
        "config-autoscaler": {
            "allow-zero-initial-scale": "true",
            "pod-autoscaler-class": "hpa.autoscaling.knative.dev",
        },
    }
    for settings in ({}, narrow, wide):
        agree_on(client, settings, services, excesses)


def configure(project, settings, service, **more):
    by_hand = {"config-domain": {"apps.example.com": ""}}
    project.configure(DECLARED, configMaps=by_hand | settings, services={"default/slow": service}, **more)


def run_printed_command(project, output, verb):
    [command] = {line.strip() for line in output.splitlines() if re.match(rf" *kubectl .*{verb} ", line)}
    project.run(*shlex.split(command))


def started(project, app):
    return set(pods(project, "-l", f"app={app}"))


MESH = {"config-network": {"enable-mesh-pod-addressability": True}}


def test_the_printed_commands_free_a_config_map_and_a_service_that_knative_denies(project, client):
    timeouts = {"revision-timeout-seconds": 900, "max-revision-timeout-seconds": 900}
    configure(project, {"config-defaults": timeouts}, {"image": "dev.local/one"})
    output = project.cli("diff", expect=None)
    assert "config-certmanager has settings that Knative denies (issuerRef)" in output
    follow_advice(project, output, "Fix it with this command, and run `up` again:")
    assert one(project, "ksvc/slow")["spec"]["template"]["spec"]["timeoutSeconds"] == 900

    configure(project, MESH, {"image": "dev.local/two"}, restartOnChange=False)
    output = project.cli("diff", expect=None)
    assert "has timeoutSeconds 900, which Knative denies with max-revision-timeout-seconds: 600" in output
    assert "must restart" in follow_advice(project, output, "which makes a new revision, and run `up` again:")
    spec = one(project, "ksvc/slow")["spec"]["template"]["spec"]
    assert (spec["timeoutSeconds"], spec["containers"][0]["image"]) == (300, "dev.local/two")


def test_verify_warns_until_the_printed_command_has_restarted_the_readers(project, client):
    output = project.run("knative-stack", "verify", "--wait", "30")
    output = output.stdout + output.stderr
    assert re.search(r"activator, \S+/autoscaler must restart .* enable-mesh-pod-addressability", output)
    project.pulumi("preview", "--expect-no-changes")
    run_printed_command(project, output, "rollout restart")
    until(lambda: "must restart" not in json.dumps(project.report()), 30)


def test_restart_on_change_rolls_the_readers_in_the_same_up(project, client):
    before = started(project, "activator"), started(project, "webhook")
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot", "namespace": "default"}}
    (project.folder / "account.yaml").write_text(json.dumps(account))
    settings = {"config-network": {"mesh-compatibility-mode": "disabled"}}
    service = {"image": "dev.local/two", "serviceAccount": "robot"}
    configure(project, settings, service)
    assert "ServiceAccount/default/robot is neither on the cluster nor declared" in project.cli("diff", expect=None)
    configure(project, settings, service, manifests=["account.yaml"])
    output = project.up()
    assert "This change replaces the pods of Deployment/knative-serving/activator" in output
    assert "must restart" not in output
    until(lambda: before[0].isdisjoint(started(project, "activator")), 30)
    assert started(project, "webhook") == before[1]
    assert "must restart" not in json.dumps(project.report())
