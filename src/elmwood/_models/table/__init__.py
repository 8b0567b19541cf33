"""The estimators that take a table of raw columns."""
