"""Finding the labels that are likeliest to be wrong."""
