"""Which rows leave a fit together, to give held-out outputs."""
