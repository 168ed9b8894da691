"""The files of a cache, and reading them."""
