"""The additive ELM: a sum of effects of one column or two, with a penalty for each group."""
