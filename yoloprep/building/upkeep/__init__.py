"""Giving back a cache's unused space."""
