"""Gymnasium environments, and what learns on them."""
