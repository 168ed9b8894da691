"""Planning samples, and rendering them."""
