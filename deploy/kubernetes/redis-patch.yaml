# For the StatefulSet of an existing Redis, whose container is named redis here.
spec:
  template:
    spec:
      initContainers:
        - name: redis-guard
          image: registry.example.com/redis-guard:0.2.0
          command: [cp, /usr/lib/redis/modules/libredis_guard.so, /opt/redis-guard/]
          volumeMounts: [{ name: redis-guard-module, mountPath: /opt/redis-guard }]
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
      containers:
        - name: redis
          volumeMounts:
            - { name: redis-guard-module, mountPath: /opt/redis-guard, readOnly: true }
      volumes:
        - { name: redis-guard-module, emptyDir: {} }
