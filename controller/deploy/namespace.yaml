apiVersion: v1
kind: Namespace
metadata:
  name: granary
  labels:
    # The stricter levels allow neither a host folder nor a host port.
    pod-security.kubernetes.io/enforce: privileged
