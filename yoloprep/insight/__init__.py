"""Looking at a cache, and curating it."""
