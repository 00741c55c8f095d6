"""What `sandbox env` puts on PATH."""

import subprocess


def test_it_is_the_one_pulumi_that_the_tests_use(cli):
    script = f"{cli('sandbox', 'env')}pulumi version"
    assert "3.277.0" in subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
