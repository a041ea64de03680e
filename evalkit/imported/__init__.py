"""Results that other tools made, read into one shape."""
