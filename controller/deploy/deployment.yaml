apiVersion: apps/v1
kind: Deployment
metadata:
  name: granary
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: granary
  strategy:
    rollingUpdate:
      # A master has room for one replica, so the old pod must go before its successor can start.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: granary
    spec:
      serviceAccountName: granary
      priorityClassName: system-cluster-critical
      # A Service named granary-* would otherwise set GRANARY_* variables.
      enableServiceLinks: false
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: granary
      securityContext:
        # Root owns /srv/kubernetes on the host. The container has none of root's capabilities.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: granary
          # Built from the Containerfile. Name your registry under `images` in a kustomization.
          image: localhost/granary:0.1.0
          args: [serve]
          env:
            - name: GRANARY_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: GRANARY_METRICS_LISTEN, value: "0.0.0.0:9465"}
            - {name: GRANARY_POLICY, value: /etc/granary/policy.yml}
          ports:
            # Agents are given the masters' addresses, which work on a node that has no cluster network yet.
            - {name: grpc, containerPort: 7465, hostPort: 7465}
            - {name: metrics, containerPort: 9465}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            # No CPU limit: a throttled leader could miss the renewal of its Lease.
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: manifests, mountPath: /srv/kubernetes}
            - {name: state, mountPath: /var/lib/granary}
            - {name: policy, mountPath: /etc/granary, readOnly: true}
      volumes:
        - name: manifests
          hostPath: {path: /srv/kubernetes, type: DirectoryOrCreate}
        - name: state
          emptyDir: {}
        - name: policy
          configMap: {name: granary-policy}
