//! Keeps the mine of all nodes and emits their Kubernetes manifests.
