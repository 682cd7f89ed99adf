"""Lower bounds on the optimum, at any size. ``docs/lower-bound.md`` has the arguments in full."""
