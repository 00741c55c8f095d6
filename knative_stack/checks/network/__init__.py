"""Checks of the way that requests take: the ingress, certificates and domains."""
