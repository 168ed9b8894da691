"""Helper processes for a local build, so that the GIL does not hold it to a few cores."""
