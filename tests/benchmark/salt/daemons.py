"""Salt's master and minions as real processes, each confined to a folder of its own."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Self

import psutil

from documents import Document, save

HERE = Path(__file__).resolve().parent
PATIENCE_SECONDS = 120

# The namespace has no DNS and no metadata server for grains to ask.
COMMON: Document = {"enable_fqdns_grains": False, "metadata_server_grains": False}
MASTER: Document = {
    "interface": "127.0.0.1",
    "auto_accept": True,
    "file_roots": {"base": [str(HERE / "states")]},
    "reactor": [
        {"salt/beacon/*/inotify/*": [str(HERE / "reactors/update-mine.sls")]},
        {"salt/job/*/ret/*": [str(HERE / "reactors/write-manifests.sls")]},
    ],
}
MINION: Document = {"master": "127.0.0.1", "acceptance_wait_time": 1}


def wait_until(what: str, done: Callable[[], bool], interval: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise SystemExit(f"salt: timed out waiting for {what}; see the logs under --work")
        time.sleep(interval)


def configure(root: Path, role: str, settings: Document) -> Path:
    """Write the configuration of a master or a minion, and return its path."""
    path = root / "etc" / role
    defaults = MASTER if role == "master" else MINION | {"id": root.name}
    places = {"root_dir": str(root), "sock_dir": "run", "cachedir": "cache", "pki_dir": "pki"}
    # A daemon makes these itself, but a caller does not.
    for folder in ("run", "cache", "pki"):
        (root / folder).mkdir(parents=True)
    save(path, COMMON | defaults | places | settings)
    return path


class Daemon:
    """A running salt-master or salt-minion, killed with its children when its block ends."""

    def __init__(self, root: Path, role: str, settings: Document) -> None:
        self.root = root
        self.config = configure(root, role, settings)
        program = Path(sys.executable).with_name(f"salt-{role}")
        with (root / "log").open("w") as log:
            self.process = psutil.Popen(
                [program, "--config-dir", self.config.parent], stdout=log, stderr=subprocess.STDOUT
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def has_no_job(self) -> bool:
        return not any((self.root / "cache/proc").glob("*"))

    def pss(self) -> int:
        total = 0
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total
