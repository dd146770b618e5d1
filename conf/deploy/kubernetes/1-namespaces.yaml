# The gateways and the store live in one namespace, and the agents in another.
# docs/fleet.md has the two Secrets and the ConfigMap that you make yourself.
apiVersion: v1
kind: Namespace
metadata:
  name: postern
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# `restricted` also keeps an agent from the node's network, which no NetworkPolicy governs.
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels: {pod-security.kubernetes.io/enforce: restricted}
