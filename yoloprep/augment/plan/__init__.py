"""Random numbers in, layers out."""
