"""The `elbowroom sla` commands, a file each."""
