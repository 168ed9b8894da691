"""Peers, oracles and servers, which the benchmarks use too."""
