"""Local kernel experts, with every choice made by leave-one-out error."""
