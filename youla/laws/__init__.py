"""Runnable control laws, and their files."""
