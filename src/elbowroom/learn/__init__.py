"""Learners for any task that steps a batch of environments."""
