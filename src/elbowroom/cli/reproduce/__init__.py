"""The `elbowroom reproduce` commands, a file each."""
