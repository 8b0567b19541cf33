"""AutoELM: candidate models, each with its leave-one-out outputs, and a stacker."""
