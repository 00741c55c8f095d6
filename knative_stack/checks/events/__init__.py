"""Checks of the objects that carry events."""
