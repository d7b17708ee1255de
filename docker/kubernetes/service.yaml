# Backstop as a service at http://backstop:8080. Replicas share limits and budgets through Valkey.
# Kubernetes 1.30 or later.
#
# kubectl create secret generic backstop-keys --from-literal=GEMINI_API_KEY=... --from-literal=OPENAI_API_KEY=... \
#   --from-literal=BACKSTOP_CLIENT_KEY=$(openssl rand -hex 24) --from-literal=VALKEY_PASSWORD=$(openssl rand -hex 24)
apiVersion: v1
kind: ConfigMap
metadata:
  name: backstop
data:
  backstop.yaml: |
    listen: 0.0.0.0:8080
    threads: 2
    store: {url: "redis://backstop-valkey:6379", password: "${VALKEY_PASSWORD:-}"}
    clients:
      agents: {key: "${BACKSTOP_CLIENT_KEY}"}
    providers:
      gemini: {type: gemini, api_key: "${GEMINI_API_KEY}"}
      openai: {type: openai, api_key: "${OPENAI_API_KEY}"}
    routes:
      classify:
        chain: [gemini/gemini-3.7-flash, openai/gpt-4.1-mini]
    limits: {drain: 110s}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backstop
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: backstop}
  template:
    metadata:
      labels: {app: backstop}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120  # longer than the preStop sleep and limits.drain together
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: backstop}
      containers:
        - name: backstop
          image: backstop:0.1.0  # as you pushed it to your registry
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: backstop-keys}
          # Without subPath, so that a changed ConfigMap is reloaded.
          volumeMounts:
            - {name: config, mountPath: /etc/backstop, readOnly: true}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          # Callers keep arriving until every node has heard that the pod is leaving.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: config
          configMap: {name: backstop}
---
apiVersion: v1
kind: Service
metadata:
  name: backstop
spec:
  selector: {app: backstop}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backstop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: backstop}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: backstop-valkey
spec:
  serviceName: backstop-valkey
  selector:
    matchLabels: {app: backstop-valkey}
  template:
    metadata:
      labels: {app: backstop-valkey}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: valkey
          image: valkey/valkey:8-alpine
          args: [valkey-server, --appendonly, "yes", --requirepass, "$(VALKEY_PASSWORD)"]
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: {name: backstop-keys, key: VALKEY_PASSWORD}
          ports:
            - {name: valkey, containerPort: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
          readinessProbe:
            tcpSocket: {port: valkey}
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: backstop-valkey
spec:
  selector: {app: backstop-valkey}
  ports:
    - {name: valkey, port: 6379, targetPort: valkey}
