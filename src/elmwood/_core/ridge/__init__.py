"""Ridge regression on a feature map or a kernel, with its penalty chosen on held-out rows."""
