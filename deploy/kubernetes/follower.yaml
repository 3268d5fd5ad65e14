apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis-guard-follower
spec:
  # One follows, and the other stands by.
  replicas: 2
  # One with a changed file is not ready until the old ones have gone.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: redis-guard-follower }
  template:
    metadata:
      labels: { app: redis-guard-follower }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9737" }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: redis-guard-follower }
      containers:
        - name: follower
          image: redis-guard
          args: [follow, /etc/redis-guard/follow.toml, --listen, "0.0.0.0:9737"]
          envFrom: [secretRef: { name: redis-guard-follower }]
          ports: [{ name: http, containerPort: 9737 }]
          volumeMounts: [{ name: config, mountPath: /etc/redis-guard, readOnly: true }]
          readinessProbe:
            httpGet: { path: /health, port: http }
          # Not /health, since a restart mends no trouble.
          livenessProbe:
            httpGet: { path: /metrics, port: http }
            initialDelaySeconds: 30
      volumes: [{ name: config, configMap: { name: redis-guard } }]
