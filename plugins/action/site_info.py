# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._core.data import Json
from ..modules import site_info
from ..plugin_utils._bastion import check_bastion, require_the_same_cluster
from ..plugin_utils._in_process import InProcessAction


class ActionModule(InProcessAction):
    operation = site_info.OPERATION

    def on_host(self, module: str, arguments: Json, check_mode: bool) -> Json:
        check_bastion(arguments.get("via"), self.variables)
        result = super().on_host(module, arguments, check_mode)
        require_the_same_cluster(result, arguments)
        return result
