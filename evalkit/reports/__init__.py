"""Figures, HTML and Markdown."""
