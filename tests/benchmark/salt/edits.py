"""From a grain edit to the manifest: beacon, reactor, mine.update, reactor, state."""

import copy
import random
import time
from contextlib import ExitStack
from pathlib import Path

from daemons import Daemon, wait_until
from documents import Document, check_manifests, deployment_path, save

# The reactor runs the state on "control".
EDITED = "edited"
NODES = ("control", EDITED, "idle")


def start_minion(work: Path, node: str, grains: Document) -> Daemon:
    root = work / node
    save(root / "etc/grains", grains)
    settings: Document = {"mine_functions": {"grains.items": []}}
    if node == EDITED:
        settings |= {
            "grains_refresh_pre_exec": True,
            # With no interval a beacon runs at every poll: once a second, whatever loop_interval.
            "beacons": {"inotify": [{"files": {str(root / "etc"): {"mask": ["moved_to"]}}}]},
        }
    return Daemon(root, "minion", settings)


def time_edit(work: Path, grains: Document, tag: str) -> float:
    grains["kubernetes"]["service"]["container"]["main"]["tag"] = tag
    draft = work / EDITED / "draft"
    save(draft, grains)
    manifest = deployment_path(work / "edits", EDITED)
    start = time.perf_counter()
    draft.rename(work / EDITED / "etc/grains")
    wait_until(
        f"{tag} in {manifest}",
        lambda: manifest.exists() and f":{tag}\n" in manifest.read_text(),
        interval=0.002,
    )
    return time.perf_counter() - start


def measure(work: Path, master: Daemon, grains: Document, count: int) -> Document:
    nodes = {node: copy.deepcopy(grains) for node in NODES}
    phases = random.Random(0)
    with ExitStack() as stack:
        minions = {
            node: stack.enter_context(start_minion(work, node, nodes[node])) for node in NODES
        }
        mine = master.root / "cache/mine"
        wait_until("the minions", lambda: all((mine / f"{node}.p").exists() for node in NODES))
        samples = []
        for edit in range(count + 1):
            # Edits must fall anywhere between two polls of the beacon.
            time.sleep(0.5 + phases.random())
            samples.append(time_edit(work, nodes[EDITED], f"edit-{edit}"))
            wait_until("the state to end", minions["control"].has_no_job)
            check_manifests(work / "edits", nodes)
        return {"edit": samples[1:], "minion_pss": minions["idle"].pss()}
