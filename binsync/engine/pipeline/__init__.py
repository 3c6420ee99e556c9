"""A leader's way from the log's entries to batches in the sink."""
