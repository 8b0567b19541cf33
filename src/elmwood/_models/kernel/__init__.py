"""The exact kernel ELM."""
