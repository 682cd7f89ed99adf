"""One module for each method: a problem and a random generator in, a solution out."""
