"""What an `up` waits out. The second test needs the first one's install."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from harness.project import Project
from knative_stack.cluster.waits import GRACE
from tests.e2e.observe import until
from tests.e2e.tunnel import Tunnel

CUT_SECONDS = 20
ON_A_NODE_TO_COME = {"image": "dev.local/hello", "nodeSelector": {"pool": "new"}}


def through_a_tunnel(project):
    """Returns the same project, connected through a new tunnel, and the tunnel."""
    kubeconfig = json.loads(project.sandbox.kubeconfig.read_text())
    cluster = kubeconfig["clusters"][0]["cluster"]
    tunnel = Tunnel(int(cluster["server"].rpartition(":")[2]))
    cluster["server"] = f"https://127.0.0.1:{tunnel.port}"
    (project.folder / "tunnelled").write_text(json.dumps(kubeconfig))
    remote = Project(project.folder, project.sandbox, project.source)
    remote.env = project.env | {"KUBECONFIG": str(project.folder / "tunnelled"), "KNATIVE_STACK_WAIT_SECONDS": "120"}
    return remote, tunnel


def knative_reports_a_failure(project):
    ready = 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'
    return project.kubectl("get", "ksvc/hello", "-o", ready, expect=None) == "False"


def test_an_up_outlasts_a_cut_tunnel_and_a_pod_that_waits_for_its_node(project):
    project.configure(services={"default/hello": ON_A_NODE_TO_COME})
    remote, tunnel = through_a_tunnel(project)
    with ThreadPoolExecutor(1) as background:
        up = background.submit(remote.up)
        until(lambda: up.done() or knative_reports_a_failure(project), 300)
        # Longer than a failure is borne with, and long enough for the provider to be done with the Service.
        time.sleep(GRACE + 2)
        tunnel.cut()
        assert "Cannot reach the cluster" in remote.cli("diff", expect=2)
        time.sleep(CUT_SECONDS)
        assert not up.done(), up.result()
        tunnel.open()
        project.sandbox.add_node("node-2", {"pool": "new"})
        up.result()
    assert "Verified" in remote.cli("verify", "--wait", "30")
    tunnel.cut()


def test_verify_names_a_domain_that_is_not_ready(project):
    """No ClusterDomainClaim gives the domain to its namespace."""
    target = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "hello"}
    mapping = {
        "apiVersion": "serving.knative.dev/v1beta1",
        "kind": "DomainMapping",
        "metadata": {"name": "shop.example.org", "namespace": "default"},
        "spec": {"ref": target},
    }
    (project.folder / "domain.yaml").write_text(json.dumps(mapping))
    project.configure(services={"default/hello": ON_A_NODE_TO_COME}, manifests=["domain.yaml"])
    assert "DomainMapping/default/shop.example.org is not Ready: DomainAlreadyClaimed" in project.up(fails=True)
    result = json.loads(project.run("knative-stack", "verify", "--format", "json", expect=1).stdout)
    (problem,) = result["problems"]
    assert problem.startswith("DomainMapping/default/shop.example.org: DomainAlreadyClaimed")
