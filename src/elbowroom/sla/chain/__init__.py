"""Operators in series under one promise: splitting, trading and pooling its budget."""
