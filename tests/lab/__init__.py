"""A site on loopback, without root or containers. Nothing here imports from plugins/."""
