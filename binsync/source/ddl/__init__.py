"""What a logged statement may have done to tables."""
