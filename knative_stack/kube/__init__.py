"""Facts about Kubernetes objects. Nothing here reads a file or a cluster."""
