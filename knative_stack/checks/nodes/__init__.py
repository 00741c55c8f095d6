"""Checks of where pods can run, and of the room there."""
