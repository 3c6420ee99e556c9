"""A lane's rules, bound to today's tables: what they own, and whether they have changed."""
