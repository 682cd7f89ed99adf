"""The inner loops of Algorithm 1 of Feng et al. (2019)."""
