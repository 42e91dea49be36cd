"""Making sure that an image can be had, and that it is the one that was meant."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from typing import BinaryIO
from urllib.parse import unquote, urljoin, urlsplit

from .._clients.session import NoAnswer, Session, tls_context
from .._core.errors import Finding, Refused, TimedOut
from .._core.run import Run
from .firmware_plan import Update, without_login

_CHUNK = 2**20
_MOST_REDIRECTS = 5


def verify(update: Update, run: Run) -> None:
    if not update.scheme:
        with opened(update, run):
            pass
    elif update.scheme in ("http", "https"):
        with contextlib.closing(_download(update, run)) as chunks:
            _check(update, chunks, run)
    else:
        message = f"Its image cannot be tried over {update.scheme}, so a fault in it shows only after the drain."
        run.caution(Finding("image_unverified", update.label, message, "Serve it over HTTP, or give a file."))


def size_of(update: Update) -> int | None:
    """None unless the image is a file that is there."""
    path = os.path.expanduser(update.image)
    return os.path.getsize(path) if not update.scheme and os.path.isfile(path) else None


@contextlib.contextmanager
def opened(update: Update, run: Run) -> Iterator[BinaryIO]:
    """The file, checked. It is pushed from this same handle, so no other file can take its place."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(os.path.expanduser(update.image), "rb"))
            _check(update, iter(partial(file.read, _CHUNK), b""), run)
        except OSError as error:
            raise _unavailable(update, str(error.strerror), "Check its path and its owner.") from None
        yield file


def _check(update: Update, chunks: Iterable[bytes], run: Run) -> None:
    algorithm, _, wanted = update.checksum.partition(":")
    digest, size = hashlib.new(algorithm or "sha256"), 0
    for chunk in chunks:
        if not wanted:
            return
        run.guard()
        if run.remaining() <= 0:
            raise TimedOut(f"The time ran out while reading {update.shown}. Give a longer timeout.")
        digest.update(chunk)
        size += len(chunk)
    if not size:
        raise _unavailable(update, "it is empty", "Copy it there again.")
    if digest.hexdigest() != wanted:
        message = f"The {algorithm} of {update.shown} is {digest.hexdigest()}, and not {wanted}."
        raise _refused(Finding("wrong_checksum", update.label, message, "Download it again, or correct checksum."))


def _download(update: Update, run: Run) -> Generator[bytes, None, None]:
    from urllib3.exceptions import HTTPError

    session = Session(run, partial(tls_context, "The image server", None))
    given, url = urlsplit(update.image), without_login(update.image)
    login = base64.b64encode(f"{unquote(given.username or '')}:{unquote(given.password or '')}".encode()).decode()
    home = urlsplit(url)[:2]
    for _ in range(_MOST_REDIRECTS + 1):
        headers = [("Accept", "*/*")]
        if given.username and urlsplit(url)[:2] == home:
            headers.append(("Authorization", f"Basic {login}"))
        try:
            reply = session.send("GET", url, headers=headers, timeout=60, largest=_CHUNK, stream=True)
            if reply.stream is not None:
                with reply.stream:
                    yield from reply.stream.stream(_CHUNK)
                return
            if reply.status >= 400 or "Location" not in reply.headers:
                raise _unavailable(update, f"the server answered {reply.status}", "Check the URL and its login.")
            url = urljoin(url, reply.headers["Location"])
        except (NoAnswer, HTTPError, ValueError) as error:
            untrusted = isinstance(error, NoAnswer) and error.untrusted
            remedy = "Name its CA in SSL_CERT_FILE." if untrusted else "Check the URL, the network and any proxy."
            raise _unavailable(update, str(error), remedy) from None
    raise _unavailable(update, "it redirects too often", "Give the final URL.")


def _unavailable(update: Update, cause: str, remedy: str) -> Refused:
    return _refused(Finding("image_unavailable", update.label, f"Cannot read {update.shown}: {cause}.", remedy))


def _refused(finding: Finding) -> Refused:
    return Refused("update the firmware", [finding])
