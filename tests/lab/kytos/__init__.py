"""A stand-in for a Kytos-ng controller: topology, mef_eline and maintenance."""

from .server import Kytos

__all__ = ["Kytos"]
