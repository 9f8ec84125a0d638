"""GPU memory, as a source or a destination."""
