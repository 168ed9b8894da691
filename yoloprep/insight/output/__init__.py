"""Writing a cache out as a dataset again. `export` and `split` both do it through `writing.write_dataset`."""
