# Prometheus alert rules for the metrics of `redis-guard follow --listen`. Use them only where one runs.
groups:
  - name: redis-guard-follow
    rules:
      - alert: GuardFollowerDown
        # The second half is for a follower whose processes are all gone.
        expr: |
          max by (follower) (guard_follow_active) == 0
          or (
            0 * max by (follower) (last_over_time(guard_follow_active[1d]))
            unless max by (follower) (guard_follow_active)
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'No follower named {{ $labels.follower }} is applying the log'
          description: Changed rows stay cached, its filters are open, and PostgreSQL keeps WAL for it. Its log gives the cause.

      - alert: GuardFollowerBehind
        expr: guard_follow_lag_seconds > 5 and guard_follow_active == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'Follower {{ $labels.follower }} is {{ $value | humanizeDuration }} behind'
          description: Its filters are open until it catches up. Look for a bulk change, or a synchronous standby that is down.

      - alert: GuardFollowerInTrouble
        expr: guard_follow_troubles > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Follower {{ $labels.follower }} cannot follow a cache'
          description: That filter is open, and old values may be served. Its /health and its log say what is lacking.

      - alert: GuardFollowerMissedRow
        expr: increase(guard_follow_missed_rows_total[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: 'Follower {{ $labels.follower }} has found a row that the log never had'
          description: It has begun a repair. Find what wrote the row that its log names, since that writer's updates and deletes cannot be found.

      - alert: GuardFollowerNotInspecting
        expr: guard_follow_uninspected > 0 or guard_follow_pass_age_seconds > 7 * 86400
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'The inspector of follower {{ $labels.follower }} is not checking every row'
          description: Its /health gives the cause. If a pass is only slow, raise inspect_rate.

      - alert: GuardFollowerRepairing
        expr: guard_follow_repairing > 0 or increase(guard_follow_repairs_total[30m]) > 10
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'Follower {{ $labels.follower }} keeps repairing'
          description: Each repair reloads a cache, and may open its filter. Its log gives the cause.

      - alert: GuardFollowerRetainsWal
        expr: guard_follow_retained_wal_bytes > 10 * 2^30
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The slot of follower {{ $labels.follower }} keeps {{ $value | humanize1024 }}B of WAL'
          description: Look for a transaction that has long been open, or shorten keep_log.
