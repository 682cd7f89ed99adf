"""What the clusters are, why a row is an outlier, and whether a later table has drifted."""
