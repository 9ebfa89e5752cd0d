# With one master, two of three replicas would stay pending, and block every rolling update.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replicas:
  - {name: granary, count: 1}
