apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodegrains.granary.dev
spec:
  group: granary.dev
  scope: Namespaced
  names: {kind: NodeGrain, listKind: NodeGrainList, plural: nodegrains, singular: nodegrain}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Node, type: string, jsonPath: .spec.node}
        - {name: Accepted, type: boolean, jsonPath: .spec.accepted}
        - {name: Revision, type: integer, jsonPath: .spec.revision}
        - {name: Services, type: integer, jsonPath: .spec.services}
        - {name: Agent, type: string, jsonPath: .spec.agentVersion}
        - {name: Published, type: date, jsonPath: .spec.publishedAt}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What Granary keeps about one node. Only the controller writes it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [format, key]
              properties:
                node:
                  description: The node's name.
                  type: string
                accepted:
                  description: Whether the node may publish.
                  type: boolean
                revision:
                  description: The number of its latest snapshot.
                  type: integer
                  format: int64
                services:
                  description: How many services it has.
                  type: integer
                agentVersion:
                  description: The version of its agent.
                  type: string
                publishedAt:
                  description: When its latest snapshot arrived.
                  type: string
                  format: date-time
                format:
                  description: The version of the record's layout.
                  type: integer
                key:
                  description: The record's key in the store.
                  type: string
                record:
                  description: The record, as JSON. The fields that describe the node are derived from it.
                  type: string
                packedRecord:
                  description: A large record, compressed and in base64, in place of `record`.
                  type: string
