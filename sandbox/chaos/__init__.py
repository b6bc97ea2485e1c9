"""The whole product under a storm of faults, judged from outside. See docs/guarantees.md."""
