"""What workflows share: a project's state, spending, paired trials and lesson evidence."""
