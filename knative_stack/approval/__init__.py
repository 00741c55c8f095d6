"""Changes signed with SSH keys."""
