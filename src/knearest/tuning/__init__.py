"""Leave-one-out scores, learned metrics, and the choice among candidates."""
