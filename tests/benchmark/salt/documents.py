"""Reading and writing YAML, and checking the manifests that Salt wrote."""

from pathlib import Path
from typing import Any

import yaml

Document = dict[str, Any]


def load(path: Path) -> Document:
    document: Document = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    return document


def save(path: Path, document: Document) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(document, Dumper=yaml.CSafeDumper))


def expect(what: str, actual: object, wanted: object) -> None:
    if actual != wanted:
        raise SystemExit(f"salt: wrong {what}: {actual!r:.400} instead of {wanted!r:.400}")


def deployment_path(output: Path, node: str) -> Path:
    return output / "default" / f"{node}-Deployment.yml"


def check_manifests(output: Path, nodes: dict[str, Document]) -> None:
    expect(f"number of files in {output}", len(list(output.glob("*/*"))), 2 * len(nodes))
    for node, grains in nodes.items():
        declared = grains["kubernetes"]["service"]
        main = declared["container"]["main"]
        service = load(output / "services" / f"{node}-svc.yml")
        deployment = load(deployment_path(output, node))
        [container] = deployment["spec"]["template"]["spec"]["containers"]
        for manifest in (service, deployment):
            expect("name", manifest["metadata"]["name"], f"{declared['service']}-{node}")
        expect(f"ports of {node}", service["spec"]["ports"], declared["ports"])
        expect(f"image of {node}", container["image"], f"{main['image']}:{main['tag']}")
        expect(f"variables of {node}", container["env"], main["variables"])
