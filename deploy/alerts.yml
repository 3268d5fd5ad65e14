# Prometheus alert rules for the metrics of `redis-guard serve`. Tune the thresholds to your traffic.
groups:
  - name: redis-guard
    rules:
      - alert: GuardPenetration
        expr: |
          (
            sum without (node, status) (rate(guard_answers_total{status=~"absent|invalid|null"}[5m]))
            / sum without (node) (rate(guard_reads_total[5m]))
          ) > 0.5
          and sum without (node) (rate(guard_reads_total[5m])) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of reads under policy "{{ $labels.policy }}" ask for rows that do not exist'
          description: Find the caller. If database loads rose too, give the policy a filter, a budget or a defence.

      - alert: GuardNullShare
        expr: |
          (
            sum without (node, status) (rate(guard_answers_total{status="null"}[5m]))
            / sum without (node) (rate(guard_reads_total[5m]))
          ) > 0.2
          and sum without (node) (rate(guard_reads_total[5m])) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Null markers answer {{ $value | humanizePercentage }} of reads under policy "{{ $labels.policy }}"'
          description: Each marker costs a query and some memory. Add a filter, or reload it to purge deleted ids.

      - alert: GuardGateOpen
        expr: sum without (node) (rate(guard_gate_open_total[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'Reads under policy "{{ $labels.policy }}" name a filter that is not gating'
          description: The filter is missing, inherited, lapsed, suspended or uncommitted, so unknown ids reach the database. redis-guard doctor says which, and what to run.

      - alert: GuardFilterNearlyFull
        expr: guard_filter_fill_ratio > 0.7
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Filter {{ $labels.filter }} holds {{ $value | humanizePercentage }} of its reserved capacity'
          description: Load it again with more capacity. Past 100% it grows by slower, larger layers.

      - alert: GuardFalseAbsent
        expr: sum without (node) (increase(guard_false_absent_total[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: 'Rows that exist under policy "{{ $labels.policy }}" are missing from their filter'
          description: Readers are told that real rows are absent. Suspend or reload the filter, then find the writer that skips it.

      - alert: GuardBreakerOpen
        expr: max without (node) (max_over_time(guard_breaker_open[1m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'The breaker of policy "{{ $labels.policy }}" is open'
          description: Its loads keep failing, so readers get stale values or FAILED. Check the database and the loaders' logs.

      - alert: GuardNodeDown
        expr: guard_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'redis-guard serve cannot read {{ $labels.node }}'
          description: The other alerts are blind to this node. The log of redis-guard serve gives the cause.

      - alert: GuardServeDown
        # The other rules fall silent when their series go, which would pass for calm.
        expr: group by (job) (last_over_time(guard_up[1d])) unless group by (job) (guard_up)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Job {{ $labels.job }} gets no metrics from redis-guard serve'
          description: The other alerts are blind. Start it again; it does not start while no node answers.

      - alert: GuardFiltersUnreadable
        expr: guard_filters_readable == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'redis-guard serve cannot read the filters of {{ $labels.node }}'
          description: The alerts about filters are blind to this node. The log of redis-guard serve gives the cause.

      - alert: GuardFilterNotGating
        # A first load, or a repair, is not gating while it builds. A replica's filter never is.
        expr: guard_filter_state{state!~"gating|inherited|replica"} unless ignoring (state) guard_filter_building == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Filter {{ $labels.filter }} is {{ $labels.state }}, and lets every id through'
          description: If it has a follower, check that; after a restart or a failover the gate waits for its mark. Otherwise run redis-guard load. For a shard NAME:N:{…}, give NAME --shards N.

      - alert: GuardFilterInherited
        # One that has a follower is lapsed instead, and one whose writer dropped adds is suspended.
        expr: guard_filter_state{state="inherited"} unless ignoring (state) guard_filter_building == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Filter {{ $labels.filter }} is inherited, and lets every id through'
          description: It may have lost ids in a restart, failover, restore or move. Rebuild it with redis-guard load or, if you know that it lost none, run redis-guard trust. For a shard NAME:N:{…}, give NAME --shards N.

      - alert: GuardFilterBehind
        expr: guard_filter_mark_age_seconds > 5 and guard_filter_gating == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'Filter {{ $labels.filter }} gates, though its follower is {{ $value | humanizeDuration }} behind'
          description: Newer rows are ABSENT to clients that do not confirm. Check the follower and its log.

      - alert: GuardFilterSaturated
        expr: guard_filter_saturated == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Filter {{ $labels.filter }} could not grow, and lets more unknown ids through'
          description: Load it again with more capacity, within guard.filter-max-bytes and maxmemory.

      - alert: GuardReadsFailing
        expr: avg_over_time(guard_reads_failing[1m]) > 0.5
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Reads of {{ $labels.node }} get errors from Redis'
          description: It refuses writes, or keys hold another type. The dashboard names the error, and redis-guard doctor its cause.

      - alert: GuardReadsRefused
        expr: |
          (
            sum without (node, status) (rate(guard_answers_total{status=~"failed|limited|challenge"}[5m]))
            / sum without (node) (rate(guard_reads_total[5m]))
          ) > 0.05
          and sum without (node) (rate(guard_reads_total[5m])) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of reads under policy "{{ $labels.policy }}" are refused'
          description: Some may be for real rows. Run redis-guard explain on a refused key to see which limit it met.

      - alert: GuardCacheIneffective
        expr: |
          (
            sum without (node) (rate(guard_loads_total[5m]))
            / sum without (node) (rate(guard_reads_total[5m]))
          ) > 0.5
          and sum without (node) (rate(guard_reads_total[5m])) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of reads under policy "{{ $labels.policy }}" reach the database'
          description: Look for evictions, tag misses or unknown ids. node_loads_per_second caps the loads.
