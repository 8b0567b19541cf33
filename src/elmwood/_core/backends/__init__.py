"""Where the work runs: summing over rows, and applying a function to rows."""
