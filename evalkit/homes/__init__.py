"""Find and split lessons, keep snapshots, render selections and edit byte for byte."""
