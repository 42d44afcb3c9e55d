# heatsink beside each pod of an application, which then finds Redis at 127.0.0.1:7379.
# It needs Kubernetes 1.29 or later, and a Secret with the password for heatsink's page and metrics:
#   kubectl create secret generic heatsink --from-literal=http-password=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: heatsink
data:
  heatsink.conf: |
    {
      "backends": [{"address": "redis:6379", "name": "shard1"}],
      // The kubelet and Prometheus come from outside the pod.
      "http_listen": "0.0.0.0:7380",
      "http_password_file": "/etc/heatsink-secrets/http-password",
      "cache_bytes": 67108864,
      "maxmemory_clients": 268435456,
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      initContainers:
        # With this restartPolicy, it starts before the application and stops after it.
        - name: heatsink
          restartPolicy: Always
          image: heatsink:0.1.0
          args: [--conf, /etc/heatsink/heatsink.conf]
          ports:
            - {name: heatsink-http, containerPort: 7380}
          # Neither probe is /readyz, or an outage of Redis would take the whole pod out of service.
          startupProbe:
            httpGet: {path: /healthz, port: heatsink-http}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: heatsink-http}
          # A limit on its CPU would stall every request of the pod at once.
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: heatsink-conf, mountPath: /etc/heatsink, readOnly: true}
            - {name: heatsink-secrets, mountPath: /etc/heatsink-secrets, readOnly: true}
      containers:
        - name: shop
          image: shop:1.0
          env:
            - {name: REDIS_URL, value: "redis://127.0.0.1:7379"}
      volumes:
        - name: heatsink-conf
          configMap: {name: heatsink}
        - name: heatsink-secrets
          secret: {secretName: heatsink}
