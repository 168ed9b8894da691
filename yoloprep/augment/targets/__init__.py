"""Labels through a plan."""
