"""What the log can't serve: backfills, cascades, retries of dead letters, fan-outs and restores."""
