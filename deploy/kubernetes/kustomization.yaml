resources: [follower.yaml, setup.yaml, exporter.yaml]

images:
  - name: redis-guard
    newName: registry.example.com/redis-guard
    newTag: 0.2.0

configMapGenerator:
  - name: redis-guard
    files: [follow.toml]

patches:
  - path: hardening.yaml
    target: { kind: Deployment|Job }
