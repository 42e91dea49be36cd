"""What Ansible Vault has encrypted."""

from __future__ import annotations

from pathlib import Path

# From ansible-core 2.19 on, and before it.
_CLASSES = ("EncryptedString", "AnsibleVaultEncryptedUnicode")
_HEADER = b"$ANSIBLE_VAULT;"


def is_vaulted(value: object) -> bool:
    """Whether it is a `!vault` value. It is not decrypted."""
    return type(value).__name__ in _CLASSES


def is_a_vault(file: Path | str) -> bool:
    """Whether the file is encrypted as a whole. Ansible does not mark the values that it loads from one."""
    try:
        with open(file, "rb") as content:
            return content.read(len(_HEADER)) == _HEADER
    except OSError:
        return False
