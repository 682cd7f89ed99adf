"""What all solvers share: the problem, trimming, the descent, seeding and coresets."""
