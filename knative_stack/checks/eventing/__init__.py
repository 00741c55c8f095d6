"""Checks of Knative Eventing's objects: Brokers, and the destinations of events."""
