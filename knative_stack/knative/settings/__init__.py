"""What any product's tables of settings are made of, and how they are read."""
