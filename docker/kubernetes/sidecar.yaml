# Backstop inside an agent's pod, on loopback, where it needs no client key. Kubernetes 1.29 or later.
#
# kubectl create secret generic backstop-keys --from-literal=GEMINI_API_KEY=... --from-literal=OPENAI_API_KEY=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: backstop-sidecar
data:
  backstop.yaml: |
    listen: 127.0.0.1:8080
    threads: 1
    providers:
      gemini: {type: gemini, api_key: "${GEMINI_API_KEY}"}
      openai: {type: openai, api_key: "${OPENAI_API_KEY}"}
    routes:
      classify:
        chain: [gemini/gemini-3.7-flash, openai/gpt-4.1-mini]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      # An init container that keeps running starts before the agent and is stopped after it.
      initContainers:
        - name: backstop
          image: backstop:0.1.0  # as you pushed it to your registry
          restartPolicy: Always
          envFrom:
            - secretRef: {name: backstop-keys}
          # Without subPath, so that a changed ConfigMap is reloaded.
          volumeMounts:
            - {name: backstop-config, mountPath: /etc/backstop, readOnly: true}
          # The kubelet cannot reach the pod's loopback, so the binary asks.
          startupProbe:
            exec: {command: [/usr/bin/backstop, health, --listen, "127.0.0.1:8080"]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            exec: {command: [/usr/bin/backstop, health, --listen, "127.0.0.1:8080"]}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: your-agent
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8080/v1"}
            - {name: OPENAI_API_KEY, value: unused}  # the SDK wants one; the real keys stay with Backstop
      volumes:
        - name: backstop-config
          configMap: {name: backstop-sidecar}
