"""The parts of crowfly.fsspec."""
