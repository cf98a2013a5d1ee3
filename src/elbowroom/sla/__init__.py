"""Downtime budgets."""
