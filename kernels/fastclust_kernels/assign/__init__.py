"""Each dense row's nearest centre, from as few exact distances as possible."""
