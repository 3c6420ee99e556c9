"""Reading the rows that tables hold now."""
