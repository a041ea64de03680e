"""Run programs that evalkit does not trust."""
