"""Downtime budgets: describe a contract, then simulate, solve, learn, share and follow it."""

import lazy_loader

# The public names are those of __init__.pyi. Each is imported on first use, for a quick start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
