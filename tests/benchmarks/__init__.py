"""Each module here is one benchmark with a `main`, which returns whether its targets were met."""
