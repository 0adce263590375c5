"""What a design looks like to its user."""
