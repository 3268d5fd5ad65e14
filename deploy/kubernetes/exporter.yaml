# The dashboard has no login, so this has no Service. Reach it with kubectl port-forward.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis-guard-exporter
spec:
  replicas: 1
  selector:
    matchLabels: { app: redis-guard-exporter }
  template:
    metadata:
      labels: { app: redis-guard-exporter }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9736" }
    spec:
      containers:
        - name: exporter
          image: redis-guard
          args: [serve, --listen, "0.0.0.0:9736"]
          envFrom: [secretRef: { name: redis-guard-exporter }]
          ports: [{ name: http, containerPort: 9736 }]
          readinessProbe:
            httpGet: { path: /metrics, port: http }
          livenessProbe:
            tcpSocket: { port: http }
            initialDelaySeconds: 30
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis-guard-exporter
spec:
  podSelector:
    matchLabels: { app: redis-guard-exporter }
  ingress:
    # Where Prometheus runs.
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
