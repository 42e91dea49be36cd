# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._power.host import lock_down
from ..module_utils._power.host_access import Host, without_a_host
from ..modules import lockdown
from ..plugin_utils._host import HostAction


class ActionModule(HostAction):
    operation = Operation(lockdown.ARGUMENT_SPEC, without_a_host)

    def perform(self, host: Host, options: Json, run: Run) -> Json:
        result = lock_down(host, options, run)
        result.pop("invocation", None)
        return result
