"""One schema of column types, for files and frames alike, and its encoding as numbers."""
