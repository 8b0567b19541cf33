"""Models that follow a graph of the rows: spectral regression, US-ELM and SS-ELM."""
