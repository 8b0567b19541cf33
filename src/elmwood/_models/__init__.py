"""One folder a method, with its estimators and its mathematics."""
