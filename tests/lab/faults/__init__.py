"""The fault harness. It works from outside: the product holds no code for it."""
