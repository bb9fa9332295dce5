"""Each metric's one definition, and the geometry in which the engines search for it."""
