"""Each module is one story on a sandbox of its own, and its tests run in order."""

import pytest

from harness.project import fresh_project


@pytest.fixture(scope="module")
def project(real, source, tmp_path_factory):
    with fresh_project(tmp_path_factory.mktemp("e2e"), source) as fresh:
        yield fresh
