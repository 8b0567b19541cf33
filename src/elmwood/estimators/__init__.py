"""Thin scikit-learn classes: validate, call the parts, store the result."""
