# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from .windows import ModuleDocFragment as Windows

_PREVIEW = """
options:
  window:
    description: The name of a window to preview. Its stored items, times and addresses apply unless given here.
    type: str
"""


class ModuleDocFragment:
    DOCUMENTATION = _PREVIEW + Windows.OPTIONS + "requirements: [networkx, python-dateutil, APScheduler]\n"
