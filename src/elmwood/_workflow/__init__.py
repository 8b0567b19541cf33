"""What is done with a table in a file: fit, evaluate, update, predict, explain and the rest."""
