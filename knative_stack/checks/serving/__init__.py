"""Checks of Knative Services, whoever deployed them."""
