"""Each column's part in each row's output."""
