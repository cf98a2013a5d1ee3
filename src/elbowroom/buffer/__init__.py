"""Switch buffers."""
