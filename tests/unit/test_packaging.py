"""pyproject.toml lists the packages by hand. tests/installed runs the wheel itself."""

import tomllib

from harness import ROOT


def test_the_wheel_has_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        file.parent.relative_to(ROOT).as_posix().removeprefix("knative_stack")
        for top in ("knative_stack", "components", "transforms")
        for file in (ROOT / top).rglob("*.py")
    }
    assert {f"knative_stack.{folder.strip('/')}".rstrip(".").replace("/", ".") for folder in folders} <= set(listed)
