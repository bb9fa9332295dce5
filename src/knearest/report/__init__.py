"""Judging a model and showing it: scores on unseen rows, plots, and the page.

`plots` and `page` need the `plot` extra; the other modules do not.
"""
