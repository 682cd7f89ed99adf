"""How many rows are outliers, and whether those left out hide a cluster."""
