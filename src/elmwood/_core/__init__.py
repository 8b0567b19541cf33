"""What every model is made of: a feature map, a choice of rows and one ridge solve."""
