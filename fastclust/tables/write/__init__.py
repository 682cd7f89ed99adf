"""What a fit hands back: labelled rows, the summary and the report."""
