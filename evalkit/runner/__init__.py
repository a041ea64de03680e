"""Carry out planned trials: workspaces, budget, retries and executors."""
