# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._core.data import Json
from ..module_utils._core.run import Run
from ..module_utils._patching.host_steps import take_step
from ..module_utils._power.host_access import Host
from ..modules.host_updates import OPERATION
from ..plugin_utils._host import HostAction


class ActionModule(HostAction):
    operation = OPERATION

    def perform(self, host: Host, options: Json, run: Run) -> Json:
        return take_step(host, options, run)
