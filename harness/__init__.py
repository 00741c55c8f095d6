"""What the demo, the tests and the benchmark share. It is not part of the package."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
