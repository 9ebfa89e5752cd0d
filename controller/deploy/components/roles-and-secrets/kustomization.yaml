# Lets the control pillar declare roles and Secrets. Whoever can edit it can then become cluster-admin.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: rules.yaml
    target: {kind: ClusterRole, name: granary}
