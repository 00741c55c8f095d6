"""Checks of Knative's own install: its version, its add-ons and its pods."""
