"""Puts pip into one of ansible-test's empty environments, from the package index.

It takes the place of the bootstrap script that ansible-test would download from Ansible's own file server.
"""

import subprocess
import sys

if __name__ == "__main__":
    requirements = [argument for argument in sys.argv[1:] if not argument.startswith("-")]
    pip = ["pip", "--python", sys.executable, "--disable-pip-version-check", "--quiet"]
    subprocess.run([*pip, "install", "--no-compile", *requirements], check=True)
