"""Pages about downtime budgets."""
