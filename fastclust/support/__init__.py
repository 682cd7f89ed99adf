"""What every layer needs and none owns: parameter checks, limits, progress and files."""
