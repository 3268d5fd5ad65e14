apiVersion: batch/v1
kind: Job
metadata:
  name: redis-guard-setup
spec:
  # Once it is gone, the next apply runs it again, as a new table needs.
  ttlSecondsAfterFinished: 60
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: setup
          image: redis-guard
          args: [follow, /etc/redis-guard/follow.toml, --setup]
          envFrom: [secretRef: { name: redis-guard-follower }]
          volumeMounts: [{ name: config, mountPath: /etc/redis-guard, readOnly: true }]
      volumes: [{ name: config, configMap: { name: redis-guard } }]
