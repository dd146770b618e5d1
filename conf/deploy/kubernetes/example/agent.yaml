# An agent's pod, as a harness would make it. The Secret holds the `env` that making its session
# gave; docs/fleet.md has the commands.
apiVersion: v1
kind: Pod
metadata: {name: agent, namespace: agents}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: agent
      image: python:3-slim
      command: [pip, download, --dest, /tmp, six]
      envFrom:
        - secretRef: {name: agent}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts: [{name: trust, mountPath: /trust, readOnly: true}]
  volumes:
    - name: trust
      configMap: {name: trust}
