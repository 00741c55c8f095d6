"""Tests for a disposable cluster whose containers run. docs/testing.md says how to run them.

Each module is one story, and its tests run in order. It begins on the empty cluster, which is emptied again after it.
"""

import os

import pytest

from harness.project import Project
from tests.live.cluster import LiveCluster
from tests.live.gateway import Gateway

# Read now, since tests/conftest.py hides it from every test.
KUBECONFIG = os.environ.get("KUBECONFIG", "")
DEFAULT_IMAGE = "ghcr.io/knative/helloworld-go:latest"


@pytest.fixture(scope="session")
def cluster(source, tmp_path_factory):
    if not (context := os.environ.get("LIVE_CONTEXT")):
        pytest.fail("Name a disposable cluster: make live LIVE_CONTEXT=kind-kind", pytrace=False)
    if not source.is_real:
        pytest.fail("Knative's release files cannot be had, and the sample serves nothing.", pytrace=False)
    return LiveCluster(tmp_path_factory.mktemp("cluster"), context, KUBECONFIG)


@pytest.fixture(scope="module")
def project(cluster, source, tmp_path_factory):
    """A new project, with nothing installed."""
    yield Project(tmp_path_factory.mktemp("live"), cluster, source)
    cluster.empty()


@pytest.fixture(scope="module")
def gateway(project):
    return Gateway(project, direct=os.environ.get("LIVE_DIRECT") == "1")


@pytest.fixture(scope="session")
def image():
    """It listens on $PORT, and has the value of $TARGET in each answer."""
    return os.environ.get("LIVE_IMAGE") or DEFAULT_IMAGE
