"""A source and a sink that need no server. They have only what the protocols ask for, and fail where a test says."""
