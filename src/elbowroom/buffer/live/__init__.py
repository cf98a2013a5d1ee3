"""The controller on real queues, behind one safety layer."""
