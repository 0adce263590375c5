"""One attacked run in words, as a plot and as an animation."""
