"""A feature map, a choice of rows and one ridge solve, put together."""
