"""The multi-operator learning task: modes, and who sells how much to whom."""
