"""The steps between a table and a model: targets, splits, scores and outputs."""
