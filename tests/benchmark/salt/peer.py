"""Measure Salt on the benchmark's work; print seconds and bytes as one JSON object."""

import argparse
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import edits
from daemons import Daemon
from documents import Document, load
from fleet import Fleet

# Only loopback is reachable, and no daemon can outlive the PID namespace's first process.
UNSHARE = ["unshare", "-rn", "--pid", "--kill-child", "--mount-proc"]


def progress(message: str) -> None:
    print(f"salt: {message}", file=sys.stderr, flush=True)


def measure(work: Path, edit_count: int, folders: list[Path]) -> Document:
    fleets = sorted((sorted(folder.iterdir()) for folder in folders), key=len)
    with Daemon(work / "master", "master", {"edits_output": str(work / "edits")}) as master:
        progress(f"{edit_count} edits among {len(edits.NODES)} minions")
        edited = edits.measure(work, master, load(fleets[0][0]), edit_count)
        fleet = Fleet(work, master)
        cold = {}
        for files in fleets:
            progress(f"all manifests for {len(files)} nodes")
            nodes = {file.name: load(file) for file in files}
            fleet.populate(nodes)
            cold[len(nodes)] = fleet.time_cold_state(nodes)
        progress(f"mine.get over {len(nodes)} nodes")
        mine = fleet.time_mine_queries(nodes)
        return {
            "version": version("salt"),
            **edited,
            "cold": cold,
            **mine,
            "master_pss": master.pss(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a new folder for all output")
    parser.add_argument("--edits", type=int, required=True, help="how many edits to time")
    parser.add_argument("grains", type=Path, nargs="+", help="folders of one grain file per node")
    arguments = parser.parse_args()
    if os.getpid() != 1:
        os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, *sys.argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print(json.dumps(measure(arguments.work.resolve(), arguments.edits, arguments.grains)))


if __name__ == "__main__":
    main()
