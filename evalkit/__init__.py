"""Measure whether an agent's memory pays for itself."""

__version__ = "0.1.0"
