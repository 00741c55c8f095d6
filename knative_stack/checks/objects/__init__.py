"""Checks that hold for objects of any kind."""
