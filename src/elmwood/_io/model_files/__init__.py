"""Saving models, and loading them whichever release wrote them."""
