"""The rest of the family: pruned, grown, robust, sparse and ranking models."""
