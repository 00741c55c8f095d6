"""What `sandbox env` puts on PATH."""

import subprocess


def test_it_is_the_one_pulumi_that_the_tests_use(cli):
    script = f"{cli('sandbox', 'env')}pulumi version"
    assert "3.277.0" in subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout


def test_every_process_listens_on_loopback_only(project):
    project.configure()
    project.up()
    processes = project.sandbox.processes
    listening = {
        (name, each.laddr.ip)
        for name in processes.names()
        for each in processes.find(name).net_connections()
        if each.status == "LISTEN"
    }
    assert {"controller", "webhook", "etcd", "kube-apiserver"} <= {name for name, _ in listening}
    assert {ip for _, ip in listening} == {"127.0.0.1"}, listening
