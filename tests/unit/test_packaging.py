"""The build finds the packages below the folders that pyproject.toml maps. tests/installed runs the wheel itself."""

import tomllib

from harness import ROOT


def test_the_wheel_has_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    linked = {
        f"knative_stack.{path.name}": path.name for path in (ROOT / "knative_stack").iterdir() if path.is_symlink()
    }
    assert settings["package-dir"] == {"knative_stack": "knative_stack", **linked}
    assert "packages" not in settings, "A list of packages would turn the search off."
