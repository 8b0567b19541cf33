"""Scores, and the lines and the page that report them."""
