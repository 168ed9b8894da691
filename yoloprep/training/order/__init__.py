"""Which samples make which batch, and which rank gets it. Pure functions, free of torch."""
