"""Rows that a foreign key changed without events: searched for in an index, replayed from a snapshot, or doubted."""
