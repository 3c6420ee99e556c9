"""What a lane does only for Redis's outputs."""
