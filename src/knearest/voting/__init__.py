"""Neighbours to class shares, labels or means.

A vote has three steps, each run on one batch of neighbourhoods at a time:

1. `poll` fills the mass k with the nearest points, sharing what is left among those tied at the k-th distance;
2. `weightings` scales each point's vote by its distance;
3. `classes` or `means` tallies the resulting `Ballots`.

The steps keep no state, so one search can be counted under many rules.
"""
