"""Algorithm 1 of Feng et al. (2019): a (1+ε)-approximation for k-median with outliers."""
