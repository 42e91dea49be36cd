# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._clients.kube.config import is_configured
from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..modules import site_info
from ..plugin_utils._in_process import InProcessAction
from ..plugin_utils._slices import check_bastion


class ActionModule(InProcessAction):
    operation = site_info.OPERATION

    def on_host(self, arguments: Json) -> Json:
        check_bastion(arguments.get("via"), self.variables)
        result = super().on_host(arguments)
        if result.get("has_cluster") is False and "cluster" not in arguments and is_configured(arguments):
            raise MaintenanceError(
                "The controller has a default cluster and the bastion has none, so the host would not be drained. "
                "Set maintain_kubeconfig, or set maintain_cluster to false if it is in no cluster."
            )
        return result
