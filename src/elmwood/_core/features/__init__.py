"""Maps from rows to features: scalers, hidden layers and kernels."""
