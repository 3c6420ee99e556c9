"""Reading rows again, and what the sink should hold for them."""
