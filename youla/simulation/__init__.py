"""Closed-loop simulation, and the validation of a law on unseen scenarios."""
