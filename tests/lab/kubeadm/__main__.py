"""Builds what the cluster is made of, or says why this machine cannot run it."""

import sys

from .build import build
from .cluster import unmet_needs

if needs := unmet_needs():
    sys.exit(f"The kubeadm cluster cannot run here. It needs {'; '.join(needs)}.")
build()
