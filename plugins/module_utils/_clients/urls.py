"""Addresses as people write them."""

from __future__ import annotations


def with_scheme(address: str, default: str) -> str:
    return address if "://" in address else f"{default}://{address.strip()}"
