"""Knative Eventing: its parts, its settings, its kinds, and the paths that events take."""
