# A cluster of three, in any namespace. It needs your image and the Secret weir; see docs/guides/deploy.md.
# For TLS, remove each # that has no space after it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: weir
  labels: {app.kubernetes.io/name: weir}
data:
  weir.toml: |
    listen = [
      ":1883",
      #"tls://:8883",
    ]
    # As many as the pod requests processors. The default is one for each that the machine has.
    shards = 2

    [auth]
    users = true

    [tls]
    #cert_file = "/etc/weir/tls.crt"
    #key_file = "/etc/weir/tls.key"

    [cluster]
    listen = ":7883"
    peers = ["weir-0.weir-peers:7883", "weir-1.weir-peers:7883", "weir-2.weir-peers:7883"]
    secret_file = "/etc/weir/cluster.secret"
---
# For clients. It leads only to pods that are ready.
apiVersion: v1
kind: Service
metadata:
  name: weir
  labels: {app.kubernetes.io/name: weir}
spec:
  selector: {app.kubernetes.io/name: weir}
  ports:
    - {name: mqtt, port: 1883}
    #- {name: mqtts, port: 8883}
---
# Gives each pod its name. A pod becomes ready only after its peers have found it.
apiVersion: v1
kind: Service
metadata:
  name: weir-peers
  labels: {app.kubernetes.io/name: weir}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: weir}
  ports:
    - {name: cluster, port: 7883}
    - {name: admin, port: 9883}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
  labels: {app.kubernetes.io/name: weir}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir
  labels: {app.kubernetes.io/name: weir}
spec:
  replicas: 3
  serviceName: weir-peers
  # No pod is ready alone, so none may wait for another. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir}
    spec:
      # Or the Service weir would set WEIR_PORT and its like, which are not settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        # Lets that user write to the volume and read the secrets.
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: weir}
      containers:
        - name: weir
          image: weir
          args: [--config, /etc/weir/weir.toml]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: WEIR_CLUSTER_ADVERTISE
              value: $(POD_NAME).weir-peers:7883
          ports:
            - {name: mqtt, containerPort: 1883}
            - {name: cluster, containerPort: 7883}
            - {name: admin, containerPort: 9883}
          # /healthz also answers while a node recovers or waits for its peers, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            preStop:
              exec:
                # The wait lets the Service forget the pod, so that its clients do not come straight back.
                command: [/usr/bin/weir, ctl, cluster, drain, --after, 5s, --force, --timeout, 20s]
          resources:
            requests: {cpu: "2", memory: 2Gi}
            # Weir's budgets follow this limit.
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/weir}
            # Without a subPath, which would never be updated.
            - {name: settings, mountPath: /etc/weir, readOnly: true}
      volumes:
        - name: settings
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: weir}
              - secret: {name: weir}
              - secret: {name: weir-tls, optional: true}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # The store takes up to three quarters, and the cluster's log 2 GiB beside it.
          requests: {storage: 20Gi}
