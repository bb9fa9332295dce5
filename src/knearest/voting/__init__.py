"""Neighbours to class shares, labels or means.

A `Poll` searches, and takes each batch of neighbourhoods through three steps:

1. `ballots` fills the mass k with the nearest points, sharing what is left among those tied at the k-th distance;
2. `weightings` scales each point's vote by its distance (`ranks` does so for a user's function);
3. `classes`, `means`, `density` or `gaps` tallies the resulting `Ballots`.

A *point* is a distinct row: the index may merge identical rows, and a point's *mass* is the sum of their weights.
The steps keep no state, so one search can be counted under many rules.
"""
