"""The steps that commands share: targets, splits, scores and outputs."""
