"""Attacks, their detectors, and the supervisor that hands control over."""

from youla.laws.files import load

__all__ = ["load"]
