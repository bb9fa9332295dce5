"""A table's columns to coordinates: kinds, scaling, categories and gaps."""
