"""Pages about switch buffers."""
