"""The layout of cluster sums, which every back end fills and every solver reads.

They are a float64 matrix with a row for each cluster: the columns named here, and from ``HEAD``
on the weighted sum of ``x - centre``. Summing differences keeps every digit far from the origin.
For k-median each row counts by ``weight / distance``, as Weiszfeld's step needs.
"""

WEIGHT, COST, COUNT = 0, 1, 2
"""The kept rows' weight, their cost and their number."""
PULL = 3
"""The sum of the factors by which the differences count."""
RESTING = 4
"""For k-median, the weight that lies exactly on the centre."""
LOST_WEIGHT, LOST_COST = 5, 6
"""What has been subtracted from running sums since the cluster was last summed afresh."""
HEAD = 8

FARTHEST = 1e140
"""Where a sum must stay finite, distances stop here. That leaves room for weights up to 1e28."""
HIGHEST_COST = FARTHEST * FARTHEST
"""The same for one row's cost."""
