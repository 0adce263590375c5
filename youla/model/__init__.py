"""What the user asks for: the plant, its disturbances, its limits and the cost."""
