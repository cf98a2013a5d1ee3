"""Decide how a network spends scarce slack: SLA downtime budgets and switch buffers."""

from elbowroom import buffer, sla
from elbowroom.errors import InputError, OperationError

__all__ = ["InputError", "OperationError", "buffer", "sla"]
