"""Components that share rows out by degrees, and the trimmed loop that fits them."""
