apiVersion: v1
kind: ConfigMap
metadata: {name: postern, namespace: postern}
data:
  postern.yaml: |
    listen: {proxy: 0.0.0.0:3128, admin: 0.0.0.0:8443, metrics: 0.0.0.0:9090}
    advertise: {proxy: 10.96.0.128:3128, ca_path: /trust/bundle.pem}
    state_dir: /var/lib/postern/state
    workers: 2
    ca: {cert: /etc/postern-ca/tls.crt, key: /etc/postern-ca/tls.key}
    admin: {tls: true, token_env: ADMIN_TOKEN}
    tls: {names: [postern-admin.postern.svc]}
    cluster:
      store: redis://store.postern.svc.cluster.local   # in full: no search domain is tried
      password_env: STORE_PASSWORD
      stale: 30s        # long enough for the store's pod to be replaced
    timeouts: {notice: 5s, drain: 30s}
    audit:
      retain: {size: 80GiB}
    policies:
      coding:
        allow:
          - preset: pypi
---
# Agents have no DNS, so they need an address. Choose one in your cluster's range for Services,
# and put it under `advertise` too.
apiVersion: v1
kind: Service
metadata: {name: postern, namespace: postern}
spec:
  clusterIP: 10.96.0.128
  selector: {app: postern}
  ports: [{name: proxy, port: 3128}]
---
# A suspended gateway is not ready, and must still take the call that resumes it.
apiVersion: v1
kind: Service
metadata: {name: postern-admin, namespace: postern}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: postern}
  ports: [{name: admin, port: 8443}, {name: metrics, port: 9090}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: postern, namespace: postern}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: postern}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postern, namespace: postern}
spec:
  replicas: 3
  serviceName: postern-admin
  podManagementPolicy: Parallel   # after the store was lost, each waits for the others
  selector:
    matchLabels: {app: postern}
  template:
    metadata:
      labels: {app: postern}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 50   # notice, drain, and time to close the log
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch   # or each start would open the log to the group
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: postern}
      containers:
        - name: postern
          image: postern    # build it from the Dockerfile, and push it where your cluster pulls
          env:
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: postern, key: store-password}
            - name: ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: postern, key: admin-token}
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: admin, containerPort: 8443}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:      # it passes without the store, since a restart would not help
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 2
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/postern, readOnly: true}
            - {name: ca, mountPath: /etc/postern-ca, readOnly: true}
            - {name: state, mountPath: /var/lib/postern}
      volumes:
        - name: config
          configMap: {name: postern}
        - name: ca
          secret: {secretName: postern-ca, defaultMode: 288}   # 0440
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
