"""A `Problem` as episodes: its task, a fleet of plants that runs it, and Gymnasium's views."""
