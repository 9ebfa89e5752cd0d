apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: granary
labels:
  - pairs:
      app.kubernetes.io/name: granary
resources:
  - namespace.yaml
  - crd.yaml
  - rbac.yaml
  - deployment.yaml
  - disruption-budget.yaml
configMapGenerator:
  - name: granary-policy
    files: [policy.yml]
    options:
      # The controller reads the policy again when it changes, so an edit needs no rollout.
      disableNameSuffixHash: true
