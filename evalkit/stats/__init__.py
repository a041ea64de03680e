"""Arrays in, small frozen results out. No I/O."""
