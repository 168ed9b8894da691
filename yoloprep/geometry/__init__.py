"""Sizes, boxes, masks and orientations, for both the build and the loader."""
