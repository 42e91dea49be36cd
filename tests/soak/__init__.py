"""Many seeded nights over a fleet with a real apt, judged by an oracle that knows nothing of the product's code."""
