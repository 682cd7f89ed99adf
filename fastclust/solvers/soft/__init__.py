"""Methods that share each row among components by degrees, and the loop that fits them."""
