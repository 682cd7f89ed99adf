"""The exact optimum for rows of one column."""
