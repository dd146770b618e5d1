# One Valkey with no volume: the gateways keep copies, and refill it when it comes back empty.
apiVersion: v1
kind: Service
metadata: {name: store, namespace: postern}
spec:
  selector: {app: store}
  ports: [{name: valkey, port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: store, namespace: postern}
spec:
  replicas: 1
  strategy: {type: Recreate}    # two at once would split the fleet
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:8
          command: [valkey-server]
          args: [--requirepass, $(STORE_PASSWORD), --save, "", --maxmemory, 768mb,
                 --maxmemory-policy, noeviction]
          env:
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: postern, key: store-password}
          ports: [{name: valkey, containerPort: 6379}]
          readinessProbe:
            tcpSocket: {port: valkey}
            periodSeconds: 1
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
