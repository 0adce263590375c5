"""What is proved of a closed loop, and the check of it."""
