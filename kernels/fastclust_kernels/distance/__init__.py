"""Tables of distances, for every metric and for sparse rows."""
