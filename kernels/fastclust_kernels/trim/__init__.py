"""Selection of the farthest rows, which become the outliers."""
