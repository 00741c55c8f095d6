"""The ingresses."""
