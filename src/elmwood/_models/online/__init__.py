"""Learning from a stream: the accumulators that an ELM adds rows to."""
