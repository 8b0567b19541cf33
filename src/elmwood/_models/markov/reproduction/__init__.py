"""The experiments of the Markov paper, with controls."""
