"""What the tests of Eventing declare: the example's objects, and a SinkBinding for each kind of subject."""

import yaml

from harness import ROOT

EXAMPLE = ROOT / "examples" / "eventing" / "events.yaml"
VERSION = "v1.23.0"
ADDONS = ["inMemoryChannel", "channelBroker"]
EVENTING = {"version": VERSION, "addons": ADDONS}
TO_THE_BROKER = {"ref": {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": "main"}}


def example():
    """The Broker, the Trigger and the PingSource."""
    return list(yaml.safe_load_all(EXAMPLE.read_text()))


def custom(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def binding(api_version, kind, name):
    subject = {"apiVersion": api_version, "kind": kind, "name": name}
    return custom("sources.knative.dev/v1", "SinkBinding", name, subject=subject, sink=TO_THE_BROKER)


def write(folder, objects):
    """Returns the value of `manifests`."""
    (folder / "events.yaml").write_text(yaml.safe_dump_all(objects))
    return ["events.yaml"]
