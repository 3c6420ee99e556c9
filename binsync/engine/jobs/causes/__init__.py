"""From a gap, DDL, an edit or a difference that `verify` found, to the cheapest jobs that repair it."""
