"""Learning from rows that come in parts. Every state is immutable: adding rows returns another."""
