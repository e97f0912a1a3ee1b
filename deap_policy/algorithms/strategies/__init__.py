"""Evolution strategies, with the `generate` and `update` of DEAP."""
