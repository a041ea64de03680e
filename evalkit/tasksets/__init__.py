"""Read, draft, freeze and verify tasks."""
