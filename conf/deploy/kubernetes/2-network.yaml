# These do nothing unless the cluster's network plugin enforces NetworkPolicy.

# Every pod among the agents reaches the gateways' proxy port and nothing else: no DNS, no API
# server, no other agent.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-postern, namespace: agents}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: postern}
          podSelector:
            matchLabels: {app: postern}
      ports: [{port: 3128, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateways, namespace: postern}
spec:
  podSelector:
    matchLabels: {app: postern}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: agents}
      ports: [{port: 3128, protocol: TCP}]
    # Give this label to the namespaces of your harness and of your monitoring.
    - from:
        - namespaceSelector:
            matchLabels: {postern-operator: "true"}
      ports: [{port: 8443, protocol: TCP}, {port: 9090, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: store, namespace: postern}
spec:
  podSelector:
    matchLabels: {app: store}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: postern}
      ports: [{port: 6379, protocol: TCP}]
