"""The additive model as one SQL query."""
