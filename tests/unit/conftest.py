import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT
from knative_stack.config import Stack, validate
from knative_stack.desired import build
from knative_stack.errors import ConfigError
from knative_stack.sandbox.tools import Tools

UID = "5f0c0000-0000-4000-8000-00000000000a"


@pytest.fixture(scope="session")
def stack_of(release):
    def stack(**values):
        config = validate({"cluster": {"context": "test", "uid": UID}, "version": release.version} | values)
        return Stack("test", config, Path.cwd())

    return stack


@pytest.fixture(scope="session")
def objects_of(stack_of, release):
    """The desired objects by name."""
    return lambda **values: {str(ref): obj for ref, obj in build(stack_of(**values), release).objects.items()}


@pytest.fixture(scope="session")
def error_of(objects_of):
    def error(**values):
        with pytest.raises(ConfigError) as caught:
            objects_of(**values)
        return str(caught.value)

    return error


@pytest.fixture(scope="session")
def advice_of(stack_of, release):
    return lambda **values: "\n".join(map(str, build(stack_of(**values), release).advice))


@pytest.fixture
def kubectl_on_path(monkeypatch):
    """The sandbox's kubectl, which builds kustomizations."""
    tools = Tools()
    tools.program("kubectl")
    monkeypatch.setenv("PATH", str(tools.bin), prepend=os.pathsep)


@pytest.fixture
def folder(tmp_path, monkeypatch, source):
    """The current folder: a project with railiance01's stack."""
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "Pulumi.railiance01.yaml").read_text().replace("v1.22.0", source.version)
    (tmp_path / "Pulumi.railiance01.yaml").write_text(text)
    if source.lock:
        shutil.copy(source.lock, tmp_path)
    return tmp_path
