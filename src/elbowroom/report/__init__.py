"""Self-contained HTML pages drawn from result objects."""
