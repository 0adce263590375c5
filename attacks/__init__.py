"""Attacks, their detectors, and the supervisor that hands control over."""
