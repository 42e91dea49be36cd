"""Small but whole jobs, with every server behind a proxy, and what the servers must show afterwards."""
