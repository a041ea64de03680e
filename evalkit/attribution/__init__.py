"""Evidence on each lesson, and which trials to buy next. No I/O."""
