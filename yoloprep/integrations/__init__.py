"""A module or a folder for each trainer. Nothing else knows a trainer's habits."""
