"""Knative Serving: its parts, settings and kinds."""
