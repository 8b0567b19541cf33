"""Training on the rows that a Markov chain picks: the sampler, its bound and the experiments."""
