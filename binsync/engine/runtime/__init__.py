"""Processes and leases: starting a lane, choosing its leader, and starting it again."""
