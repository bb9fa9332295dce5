"""Screens: how the scan turns rows and queries into bytes, and the lower bounds that it gets from them."""
