#!py
"""A Service and a Deployment for every node in the mine, with no templating."""

from typing import Any

Document = dict[str, Any]

# Salt sets these before it calls run().
__pillar__: Document
__salt__: Document


def manifests(node: str, service: Document) -> dict[str, Document]:
    name = f"{service['service']}-{node}"
    labels = {"app": name}
    ports = [{"name": port["name"], "containerPort": port["port"]} for port in service["ports"]]
    containers = [
        {
            "name": key,
            "image": f"{container['image']}:{container['tag']}",
            "env": container["variables"],
            "ports": ports,
        }
        for key, container in service["container"].items()
    ]
    return {
        f"services/{node}-svc.yml": {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"selector": labels, "ports": service["ports"]},
        },
        f"default/{node}-Deployment.yml": {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
            },
        },
    }


def run() -> dict[str, Document]:
    output = __pillar__["output"]
    return {
        f"{output}/{path}": {
            "file.serialize": [{"dataset": manifest}, {"serializer": "yaml"}, {"makedirs": True}]
        }
        for node, grains in __salt__["mine.get"]("*", "grains.items").items()
        for path, manifest in manifests(node, grains["kubernetes"]["service"]).items()
    }
