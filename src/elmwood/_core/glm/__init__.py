"""Penalised generalised linear models: links, losses, Newton's method and the evidence."""
