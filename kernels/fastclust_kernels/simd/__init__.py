"""Vector registers, and the exact arithmetic on single rows that is built from them."""
