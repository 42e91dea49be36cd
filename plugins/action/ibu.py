# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._operations import ibu
from ..plugin_utils._in_process import InProcessAction


class ActionModule(InProcessAction):
    operation = ibu.OPERATION
