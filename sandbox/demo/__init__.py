"""Sample subscribers and videos, and a check from outside of what became of them."""
