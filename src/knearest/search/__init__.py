"""Exact search: `Index`, the planner, the engines that rule rows out, and the collector that confirms the rest."""
