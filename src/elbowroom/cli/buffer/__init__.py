"""The `elbowroom buffer` commands, a file each."""
