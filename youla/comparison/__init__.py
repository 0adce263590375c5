"""A design against tuned baselines and the user's own controllers, on the same unseen scenarios."""
