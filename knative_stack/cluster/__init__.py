"""Reading the live cluster."""
