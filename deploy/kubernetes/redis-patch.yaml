# For the StatefulSet of an existing Redis, whose container is named redis here.
spec:
  template:
    spec:
      initContainers:
        - name: redis-guard
          image: registry.example.com/redis-guard:0.2.0
          command: [cp, /usr/lib/redis/modules/libredis_guard.so, /opt/redis-guard/]
          volumeMounts: [{ name: redis-guard-module, mountPath: /opt/redis-guard }]
      containers:
        - name: redis
          volumeMounts:
            - { name: redis-guard-module, mountPath: /opt/redis-guard, readOnly: true }
            - { name: redis-guard-config, mountPath: /etc/redis-guard, readOnly: true }
      volumes:
        - { name: redis-guard-module, emptyDir: {} }
        - { name: redis-guard-config, configMap: { name: redis-guard } }
