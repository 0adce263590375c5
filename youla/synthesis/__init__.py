"""The design method, from the base controller to the chosen law."""
