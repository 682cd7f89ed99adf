"""From a table's columns to the rows that a fit sees."""
