# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  holder:
    description:
      - The run on whose behalf the task acts. The playbooks set it, and a task of your own leaves it out.
      - Such a task changes a node only while that run holds it. It takes a node over once its holder has ended.
    type: str
"""
