"""Which rows a cascade reaches, and what documents record so that they can be found."""
