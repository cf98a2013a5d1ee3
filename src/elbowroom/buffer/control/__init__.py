"""Controllers that steer any device from its counters. They need NumPy alone."""
