"""Mergeable moments, the ridge solve and the choice of its penalty."""
