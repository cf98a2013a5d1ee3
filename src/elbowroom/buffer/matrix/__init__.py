"""The matrix model of Imran Pasha's disclosure, in which each queue's need is known."""
