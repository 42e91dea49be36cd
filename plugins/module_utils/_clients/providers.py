"""Other systems that run services over the network, and are told of interruptions."""

from __future__ import annotations

from typing import Any

from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.run import Run
from .http import ACCESS_OPTIONS, TLS_OPTIONS, Endpoint, HttpError, checked_url

_URLS = ("preview_url", "update_url")
PROVIDER_OPTIONS: Json = {
    "name": {"type": "str", "required": True},
    "preview_url": {"type": "str"},
    "update_url": {"type": "str"},
    **ACCESS_OPTIONS,
}


def storable(settings: Json) -> Json:
    """Without its credentials. Of a query, which may be one, only the question mark is kept."""
    kept = {key: settings[key] for key in ("name", *TLS_OPTIONS) if settings.get(key) is not None}
    for key in filter(settings.get, _URLS):
        kept[key] = "".join(_url(settings, key).partition("?")[:2])
    return kept


def _url(settings: Json, key: str) -> str:
    return checked_url(settings[key], f"{key} of provider {settings['name']}", query=True)


class Provider:
    def __init__(self, settings: Json, run: Run) -> None:
        self.name: str = settings["name"]
        self.title = f"Provider {self.name}"
        self.preview_url, self.update_url = (_url(settings, key) if settings.get(key) else "" for key in _URLS)
        if not (self.preview_url or self.update_url):
            raise MaintenanceError(f"{self.title} has no address. Give it a preview_url, an update_url or both.")
        run.hide(*(url.partition("?")[2] for url in (self.preview_url, self.update_url)))
        self._endpoint = Endpoint(self.title, "its ", settings, run)

    def preview(self, items: Json) -> list[str]:
        if not self.preview_url:
            return []
        return self._names(self._request("POST", self.preview_url, items, reads=True))

    def begin(self, items: Json) -> list[str]:
        return self._names(self._request("POST", self.update_url, items))

    def end(self, items: Json) -> None:
        try:
            self._request("DELETE", self.update_url, items)
        except HttpError as error:
            # A run that was cut off may never have told it, or may have ended it already.
            if error.code not in (404, 410):
                raise

    def _request(self, method: str, url: str, items: Json, reads: bool = False) -> Any:
        if url.endswith("?"):
            raise MaintenanceError(f"The query of {url} is not stored, as it may hold a secret. Give providers again.")
        return self._endpoint.request(method, url, _interruption(items), reads=reads)

    def _names(self, answer: Any) -> list[str]:
        if not isinstance(answer, list) or not all(isinstance(name, str) for name in answer):
            raise MaintenanceError(f"{self.title} did not answer with a JSON list of service names. Check its URLs.")
        return answer


def _interruption(items: Json) -> Json:
    return {"type": "maintenance", **{kind: list(items[kind]) for kind in ("switches", "interfaces", "links")}}
