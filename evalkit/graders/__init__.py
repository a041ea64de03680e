"""A task and a reply in, a grade out."""
