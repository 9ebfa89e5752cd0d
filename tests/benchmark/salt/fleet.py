"""Large fleets: synthetic nodes in a real master's cache, read by a warm caller."""

import json
import shutil
import time
from pathlib import Path

import salt.cache
import salt.client
import salt.config

from daemons import Daemon, configure
from documents import Document, check_manifests, expect

COMPOUND = "G@os_family:Debian and G@roles:compute and not cmp0000*"
MINE_SAMPLES = 3


def compound_answer(nodes: dict[str, Document]) -> Document:
    return {
        node: grains["site"]["rack"]
        for node, grains in nodes.items()
        if grains["os_family"] == "Debian"
        and "compute" in grains["roles"]
        and not node.startswith("cmp0000")
    }


class Fleet:
    def __init__(self, work: Path, master: Daemon) -> None:
        self.work = work
        self.keys = master.root / "pki/minions"
        self.cache = salt.cache.factory(salt.config.master_config(str(master.config)))
        self.caller = salt.client.Caller(str(configure(work / "caller", "minion", {})))
        # Load the state machinery before anything is timed.
        self.caller.cmd("state.single", "test.nop", "warm-up")

    def populate(self, nodes: dict[str, Document]) -> None:
        """Make these the only nodes with data in the mine."""
        for bank in ("mine", "grains"):
            for node in self.cache.list(bank):
                self.cache.flush(bank, node)
        for node, grains in nodes.items():
            shutil.copyfile(self.keys / "caller", self.keys / node)
            self.cache.store("grains", node, grains)
            # "rack" is what an alias for `grains.get site:rack` leaves in the mine.
            self.cache.store("mine", node, {"grains.items": grains, "rack": grains["site"]["rack"]})

    def time_cold_state(self, nodes: dict[str, Document]) -> float:
        output = self.work / f"cold-{len(nodes)}"
        output.mkdir()
        start = time.perf_counter()
        states = self.caller.cmd("state.sls", "manifests", pillar={"output": str(output)})
        seconds = time.perf_counter() - start
        if not isinstance(states, dict):
            raise SystemExit(f"salt: the state did not compile: {states}")
        expect("failed states", [state for state in states.values() if not state["result"]], [])
        check_manifests(output, nodes)
        return seconds

    def time_mine(self, name: str, query: tuple[str, str, str], wanted: Document) -> list[float]:
        samples = []
        for _ in range(MINE_SAMPLES):
            start = time.perf_counter()
            answer = self.caller.cmd("mine.get", *query)
            samples.append(time.perf_counter() - start)
            expect(f"answer to mine.get {query}", answer, wanted)
        (self.work / f"mine-{name}.json").write_text(json.dumps(answer))
        return samples

    def time_mine_queries(self, nodes: dict[str, Document]) -> Document:
        return {
            "mine_items": self.time_mine("items", ("*", "grains.items", "glob"), nodes),
            "mine_compound": self.time_mine(
                "compound", (COMPOUND, "rack", "compound"), compound_answer(nodes)
            ),
        }
