"""Helper processes for a local build or export, so that the GIL does not hold it to a few cores."""
