"""The sinks, each a folder behind `protocol.py`, and registered by its `kind.py`."""
