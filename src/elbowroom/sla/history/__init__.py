"""Outage logs: reading them, fitting them, and forecasts that are checked against them."""
