"""Lesson scoring on simulated worlds: `python -m benchmarks.attribution`."""
