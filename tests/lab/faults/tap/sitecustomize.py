"""Python loads this into the runs under test. It shows the harness each change to a store's folder, as a request.

The harness answers `before` to let the change happen, and `after` to let the run learn of it.
"""

import http.client
import os


def _ask(moment: str, verb: str, name: str) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["LAB_STORE_PORT"]))
    connection.request(verb, f"/{name}?{moment}")
    connection.getresponse()
    connection.close()


def _tap(function: str, verb: str) -> None:
    real = getattr(os, function)

    def tapped(*paths: str, **options: object) -> None:
        folder, name = os.path.split(os.fspath(paths[-1]))
        if folder != os.environ.get("LAB_STORE") or name.startswith(".") or not os.path.exists(paths[0]):
            return real(*paths, **options)
        _ask("before", verb, name)
        real(*paths, **options)
        return _ask("after", verb, name)

    setattr(os, function, tapped)


_tap("replace", "PUT")
_tap("unlink", "DELETE")
