"""What `sandbox env` puts on PATH."""

import subprocess

import pytest


@pytest.mark.parametrize(("options", "version"), [((), "3.125.0"), (("--hooks",), "3.277.0")])
def test_the_pulumi_with_hooks_is_given_when_asked_for(cli, options, version):
    script = f"{cli('sandbox', 'env', *options)}pulumi version"
    assert version in subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
