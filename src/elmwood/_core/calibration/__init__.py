"""What held-out outputs are turned into: probabilities, thresholds and intervals."""
