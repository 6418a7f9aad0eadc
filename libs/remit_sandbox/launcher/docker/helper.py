"""Starts the helper container and talks to it. See `launcher.helper` for what the helper does.

Its image is built from this Python interpreter, so there is nothing to pull or trust.
"""

import hashlib
import io
import json
import py_compile
import re
import shutil
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import docker
from docker.errors import NotFound
from docker.types import Mount

from ..helper.link import CONTROL, Link
from ..helper.protocol import READY, FileEntry, read_line, send, send_line
from ..output import BoundedOutput
from .client import inspect_image, remove_container
from .container import create_confined
from .labels import for_cache

# The helper sets and reads the sandbox user's files, and inspects and kills its processes.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SYS_PTRACE", "KILL"]
_MEMORY_BYTES = 2 * 2**30
_THREADS = 256
_SILENCE_SECONDS = 60
_ERROR_BYTES = 2000
_FRAME = struct.Struct("!BxxxI")  # the engine's own: stream, length
_STDERR = 2
_ARGV = (
    *("/bin/python", "-S", "-P", "-c"),
    "import sys, launcher.helper.main as m; m.main(float(sys.argv[1]))",
)
_ENVIRONMENT = {
    "LD_LIBRARY_PATH": "/lib",
    "PYTHONHOME": "/",
    "PYTHONPATH": "/modules",
    "PYTHONUTF8": "1",
}
_LAUNCHER = Path(__file__).parents[1]
_LIST_MODULES = """
import json, sys
sys.path.insert(0, sys.argv[1])
import encodings.ascii, encodings.idna, launcher.helper.main
print(json.dumps({n: f for n, m in sys.modules.items() if (f := getattr(m, "__file__", None))}))
"""


class HelperFailed(OSError):
    """It gave a reason for ending, such as a full disk, so it was not killed."""


class Helper:
    def __init__(self, container: str, link: Link) -> None:
        self.container = container
        self.link = link
        self.source, self._sink = link.fixed[CONTROL].buffered()

    def ask(self, request: object, uploads: Iterable[tuple[str, Iterable[FileEntry]]] = ()) -> int:
        """Send a request and each host path's entries, and wait for READY. Returns their size."""
        send_line(self._sink, request)
        size = sum(send(self._sink, root, entries) for root, entries in uploads)
        self._sink.flush()
        if read_line(self.source) != READY:
            raise ConnectionError("the helper container sent an unexpected reply")
        return size


@contextmanager
def start_helper(
    api: docker.APIClient,
    volumes: Sequence[Mount],
    labels: dict[str, str],
    silence_seconds: float | None = None,
) -> Iterator[Helper]:
    silence_seconds = min(silence_seconds or _SILENCE_SECONDS, _SILENCE_SECONDS)
    host = {
        "cap_add": _CAPABILITIES,
        "extra_hosts": {"sandbox": "127.0.0.1"},
        "mem_limit": _MEMORY_BYTES,
        "mounts": list(volumes),
        "network_mode": "none",
        "pids_limit": _THREADS,
    }
    argv = [*_ARGV, str(silence_seconds)]
    # The engine closes the helper's standard input when our connection ends.
    options = {"environment": _ENVIRONMENT, "hostname": "sandbox", "stdin_open": True}
    container = create_confined(api, _helper_image(api), labels, host, command=argv, **options)
    with ExitStack() as stack:
        stack.callback(remove_container, api, container)
        # One connection for each direction, since two threads cannot share one over TLS.
        inward = stack.enter_context(_attached(api, container, "stdin"))
        output = _StdoutReader(stack.enter_context(_attached(api, container, "stdout", "stderr")))
        api.start(container)
        link = Link(io.BufferedReader(output).read, inward.sendall)
        link.start(silence_seconds)
        try:
            yield Helper(container, link)
        except ConnectionError as error:
            link.broken.wait(1)
            if reason := str(output.errors).strip():
                raise HelperFailed(reason) from error
            raise


@contextmanager
def _attached(api: docker.APIClient, container: str, *streams: str) -> Iterator[socket.socket]:
    # Podman attaches a stream that is not named, and stalls once nobody reads it.
    wanted = {name: int(name in streams) for name in ("stdin", "stdout", "stderr")}
    wrapper = api.attach_socket(container, {"stream": 1, **wanted})
    connection: socket.socket = getattr(wrapper, "_sock", wrapper)
    try:
        yield connection
    finally:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class _StdoutReader(io.RawIOBase):
    """The helper's standard output. The SDK's reader of these frames stalls over TLS."""

    def __init__(self, connection: socket.socket) -> None:
        self.errors = BoundedOutput(_ERROR_BYTES)
        self._frames = connection.makefile("rb")
        self._stream = self._left = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        while True:
            if not self._left:
                self._stream, self._left = _FRAME.unpack(self._frames.read(_FRAME.size))
                continue
            chunk = self._frames.read(min(self._left, len(buffer)))
            self._left -= len(chunk)
            if self._stream != _STDERR or not chunk:
                buffer[: len(chunk)] = chunk
                return len(chunk)
            self.errors.write(chunk)


def _helper_image(api: docker.APIClient) -> str:
    """Return the image's id. Build it if the engine does not have it."""
    digest = hashlib.sha256(sys.version.encode())
    for file in sorted(_LAUNCHER.rglob("*.py")):
        digest.update(file.read_bytes())
    repository, tag = "remit-helper", digest.hexdigest()[:32]
    with suppress(NotFound):
        return str(inspect_image(api, f"{repository}:{tag}")["Id"])
    with TemporaryDirectory(prefix="remit-") as scratch:
        _collect_files(Path(scratch, "root"))
        archive = shutil.make_archive(f"{scratch}/image", "tar", f"{scratch}/root", owner="root")
        labels = [f"LABEL {name}={value}" for name, value in for_cache().items()]
        api.import_image(archive, f"{repository}:{tag}", changes=labels)  # Podman ignores `tag`
    return str(inspect_image(api, f"{repository}:{tag}")["Id"])


def _collect_files(root: Path) -> None:
    listed = _stdout_of(sys.executable, "-I", "-S", "-c", _LIST_MODULES, str(_LAUNCHER.parent))
    binaries = {"bin/python": sys.executable}
    for name, file in json.loads(listed).items():
        if not file.endswith(".py"):
            binaries[f"modules/{Path(file).name}"] = file
            continue
        stem = name.replace(".", "/") + ("/__init__" if file.endswith("/__init__.py") else "")
        py_compile.compile(file, f"{root}/modules/{stem}.pyc", name, doraise=True)
    libraries = _stdout_of("ldd", *(str(Path(file).resolve()) for file in binaries.values()))
    for arrow, file in re.findall(r"(=> |\t)(/.*) \(0x", libraries):
        binaries[f"lib/{Path(file).name}"] = file
        if arrow == "\t":  # the loader, which is found by its whole path
            binaries[file.removeprefix("/")] = file
    for name, file in binaries.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / name)


def _stdout_of(*argv: str) -> str:
    return subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    ).stdout
