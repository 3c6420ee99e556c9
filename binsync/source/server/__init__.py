"""One MySQL server: sessions, its place in the replication history, its catalog and its settings."""
