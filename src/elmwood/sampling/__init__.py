"""Choosing training rows with a Markov chain."""
