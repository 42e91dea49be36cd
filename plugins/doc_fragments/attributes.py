# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Returns the plan, and writes nothing.
    support: full
  diff_mode:
    description: Prints the actions.
    support: full
"""

    INFO = r"""
options: {}
attributes:
  check_mode:
    description: Only reads, in any mode.
    support: full
  diff_mode:
    description: Changes nothing, so there is nothing to print.
    support: N/A
"""
