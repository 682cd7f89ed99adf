"""Algorithm 2 of Feng et al. (2019): a (6+ε)-approximation for k-means with outliers."""
