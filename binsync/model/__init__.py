"""Plain types that every part shares. No I/O."""
