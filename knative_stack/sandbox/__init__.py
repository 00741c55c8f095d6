"""A real Kubernetes control plane on this machine, with no Docker and no root. No container runs in it."""
