"""Bytes or boxes in; what is usable, and findings, out."""
