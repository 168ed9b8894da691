"""What a dataset is made of: samples, their pixels and their instances."""
