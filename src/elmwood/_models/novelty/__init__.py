"""Finding strange rows, by their leverage on a hidden layer."""
