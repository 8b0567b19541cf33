"""What every estimator is built on: its checks, its two kinds of target and its fitted state."""
