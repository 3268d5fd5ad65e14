# For `promtool test rules`. A sample a minute; beside each series that fires is one that must not.
rule_files: [alerts.yml]
tests:
  - name: penetration is judged over all nodes, and only with real traffic
    interval: 1m
    input_series:
      - { series: 'guard_reads_total{node="a",policy="order:"}', values: 0+3000x20 }
      - { series: 'guard_reads_total{node="b",policy="order:"}', values: 0+3000x20 }
      - { series: 'guard_answers_total{node="a",policy="order:",status="absent"}', values: 0+2400x20 }
      - { series: 'guard_answers_total{node="b",policy="order:",status="invalid"}', values: 0+1200x20 }
      - { series: 'guard_answers_total{node="b",policy="order:",status="null"}', values: 0+900x20 }
      - { series: 'guard_reads_total{node="a",policy="calm:"}', values: 0+6000x20 }
      - { series: 'guard_answers_total{node="a",policy="calm:",status="absent"}', values: 0+2400x20 }
      - { series: 'guard_answers_total{node="a",policy="calm:",status="hit"}', values: 0+3600x20 }
      - { series: 'guard_reads_total{node="a",policy="idle:"}', values: 0+60x20 }
      - { series: 'guard_answers_total{node="a",policy="idle:",status="absent"}', values: 0+60x20 }
    alert_rule_test:
      - { alertname: GuardPenetration, eval_time: 4m, exp_alerts: [] }
      - alertname: GuardPenetration
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, policy: "order:" }
            exp_annotations:
              summary: '75% of reads under policy "order:" ask for rows that do not exist'
              description: Find the caller. If database loads rose too, give the policy a filter, a budget or a defence.

  - name: null share counts markers, not the gate, and covers keys under no policy
    interval: 1m
    input_series:
      - { series: 'guard_reads_total{node="a",policy=""}', values: 0+6000x20 }
      - { series: 'guard_answers_total{node="a",policy="",status="null"}', values: 0+1500x20 }
      - { series: 'guard_reads_total{node="a",policy="gated:"}', values: 0+6000x20 }
      - { series: 'guard_answers_total{node="a",policy="gated:",status="absent"}', values: 0+3000x20 }
      - { series: 'guard_answers_total{node="a",policy="gated:",status="null"}', values: 0+600x20 }
    alert_rule_test:
      - { alertname: GuardNullShare, eval_time: 9m, exp_alerts: [] }
      - alertname: GuardNullShare
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 'Null markers answer 25% of reads under policy ""'
              description: Each marker costs a query and some memory. Add a filter, or reload it to purge deleted ids.

  - name: a gate that stays open fires, one that a load soon closes does not
    interval: 1m
    input_series:
      - { series: 'guard_gate_open_total{node="a",policy="order:"}', values: 0+5x10 }
      - { series: 'guard_gate_open_total{node="a",policy="brief:"}', values: 0 500 900+0x8 }
    alert_rule_test:
      - { alertname: GuardGateOpen, eval_time: 4m, exp_alerts: [] }
      - alertname: GuardGateOpen
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, policy: "order:" }
            exp_annotations:
              summary: 'Reads under policy "order:" name a filter that is not gating'
              description: The filter is missing, inherited, lapsed, suspended or uncommitted, so unknown ids reach the database. redis-guard doctor says which, and what to run.

  - name: a filter over 70% full
    interval: 1m
    input_series:
      - { series: 'guard_filter_fill_ratio{node="a",filter="orders"}', values: 0.71+0x20 }
      - { series: 'guard_filter_fill_ratio{node="a",filter="users"}', values: 0.7+0x20 }
    alert_rule_test:
      - { alertname: GuardFilterNearlyFull, eval_time: 9m, exp_alerts: [] }
      - alertname: GuardFilterNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, node: a, filter: orders }
            exp_annotations:
              summary: 'Filter orders holds 71% of its reserved capacity'
              description: Load it again with more capacity. Past 100% it grows by slower, larger layers.

  - name: one false absent fires, a restart does not
    interval: 1m
    input_series:
      - { series: 'guard_false_absent_total{node="a",policy="order:"}', values: 0 0 0 0 1 1 }
      - { series: 'guard_false_absent_total{node="b",policy="restarted:"}', values: 4 4 0 0 0 0 }
    alert_rule_test:
      - { alertname: GuardFalseAbsent, eval_time: 3m, exp_alerts: [] }
      - alertname: GuardFalseAbsent
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, policy: "order:" }
            exp_annotations:
              summary: 'Rows that exist under policy "order:" are missing from their filter'
              description: Readers are told that real rows are absent. Suspend or reload the filter, then find the writer that skips it.

  - name: a breaker that keeps opening fires, one short trip does not
    interval: 30s
    input_series:
      - { series: 'guard_breaker_open{node="a",policy="order:"}', values: 0 1 1 0 1 1 0 1 1 }
      - { series: 'guard_breaker_open{node="b",policy="order:"}', values: 0x8 }
      - { series: 'guard_breaker_open{node="a",policy="brief:"}', values: 0 1 0 0 0 0 0 0 0 }
    alert_rule_test:
      - { alertname: GuardBreakerOpen, eval_time: 2m, exp_alerts: [] }
      - alertname: GuardBreakerOpen
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, policy: "order:" }
            exp_annotations:
              summary: 'The breaker of policy "order:" is open'
              description: Its loads keep failing, so readers get stale values or FAILED. Check the database and the loaders' logs.

  - name: a node that stays down
    interval: 1m
    input_series:
      - { series: 'guard_up{node="a"}', values: 1 0 0 0 0 }
      - { series: 'guard_up{node="b"}', values: 1 0 1 1 0 }
    alert_rule_test:
      - { alertname: GuardNodeDown, eval_time: 2m, exp_alerts: [] }
      - alertname: GuardNodeDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, node: a }
            exp_annotations:
              summary: 'redis-guard serve cannot read a'
              description: The other alerts are blind to this node. The log of redis-guard serve gives the cause.

  - name: a serve that is gone fires, one that has moved does not
    interval: 1m
    input_series:
      - { series: 'guard_up{job="gone",instance="x",node="a"}', values: 1 1 stale }
      - { series: 'guard_up{job="moved",instance="x",node="a"}', values: 1 1 stale }
      - { series: 'guard_up{job="moved",instance="y",node="a"}', values: _ _ _ 1x10 }
    alert_rule_test:
      - { alertname: GuardServeDown, eval_time: 3m, exp_alerts: [] }
      - alertname: GuardServeDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: gone }
            exp_annotations:
              summary: 'Job gone gets no metrics from redis-guard serve'
              description: The other alerts are blind. Start it again; it does not start while no node answers.

  - name: filters that stay unreadable
    interval: 1m
    input_series:
      - { series: 'guard_filters_readable{node="a"}', values: 0x10 }
      - { series: 'guard_filters_readable{node="b"}', values: 0 0 1x8 }
    alert_rule_test:
      - { alertname: GuardFiltersUnreadable, eval_time: 4m, exp_alerts: [] }
      - alertname: GuardFiltersUnreadable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, node: a }
            exp_annotations:
              summary: 'redis-guard serve cannot read the filters of a'
              description: The alerts about filters are blind to this node. The log of redis-guard serve gives the cause.

  - name: a filter that does not gate fires, unless it is being built, is a replica's or has its own alert
    interval: 1m
    input_series:
      - { series: 'guard_filter_state{node="a",filter="orders",state="lapsed"}', values: 1x10 }
      - { series: 'guard_filter_building{node="a",filter="orders"}', values: 0x10 }
      - { series: 'guard_filter_state{node="a",filter="new",state="uncommitted"}', values: 1x10 }
      - { series: 'guard_filter_building{node="a",filter="new"}', values: 1x10 }
      - { series: 'guard_filter_state{node="a",filter="users",state="gating"}', values: 1x10 }
      - { series: 'guard_filter_building{node="a",filter="users"}', values: 0x10 }
      - { series: 'guard_filter_state{node="a",filter="moved",state="inherited"}', values: 1x10 }
      - { series: 'guard_filter_state{node="b",filter="users",state="replica"}', values: 1x10 }
    alert_rule_test:
      - { alertname: GuardFilterNotGating, eval_time: 4m, exp_alerts: [] }
      - alertname: GuardFilterNotGating
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, node: a, filter: orders, state: lapsed }
            exp_annotations:
              summary: 'Filter orders is lapsed, and lets every id through'
              description: If it has a follower, check that; after a restart or a failover the gate waits for its mark. Otherwise run redis-guard load. For a shard NAME:N:{…}, give NAME --shards N.

  - name: an inherited filter fires, unless it is being rebuilt or is turned on in time
    interval: 1m
    input_series:
      - { series: 'guard_filter_state{node="a",filter="orders",state="inherited"}', values: 1x10 }
      - { series: 'guard_filter_building{node="a",filter="orders"}', values: 0x10 }
      - { series: 'guard_filter_state{node="a",filter="rebuilding",state="inherited"}', values: 1x10 }
      - { series: 'guard_filter_building{node="a",filter="rebuilding"}', values: 1x10 }
      - { series: 'guard_filter_state{node="a",filter="trusted",state="inherited"}', values: 1 1 stale }
      - { series: 'guard_filter_state{node="b",filter="orders",state="replica"}', values: 1x10 }
    alert_rule_test:
      - { alertname: GuardFilterInherited, eval_time: 4m, exp_alerts: [] }
      - alertname: GuardFilterInherited
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, node: a, filter: orders, state: inherited }
            exp_annotations:
              summary: 'Filter orders is inherited, and lets every id through'
              description: It may have lost ids in a restart, failover, restore or move. Rebuild it with redis-guard load or, if you know that it lost none, run redis-guard trust. For a shard NAME:N:{…}, give NAME --shards N.

  - name: an old mark fires only while the filter gates
    interval: 1m
    input_series:
      - { series: 'guard_filter_mark_age_seconds{node="a",filter="orders"}', values: 30x10 }
      - { series: 'guard_filter_gating{node="a",filter="orders"}', values: 1x10 }
      - { series: 'guard_filter_mark_age_seconds{node="a",filter="lapsed"}', values: 30x10 }
      - { series: 'guard_filter_gating{node="a",filter="lapsed"}', values: 0x10 }
      - { series: 'guard_filter_mark_age_seconds{node="a",filter="current"}', values: 0.1x10 }
      - { series: 'guard_filter_gating{node="a",filter="current"}', values: 1x10 }
    alert_rule_test:
      - { alertname: GuardFilterBehind, eval_time: 1m, exp_alerts: [] }
      - alertname: GuardFilterBehind
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, node: a, filter: orders }
            exp_annotations:
              summary: 'Filter orders gates, though its follower is 30s behind'
              description: Newer rows are ABSENT to clients that do not confirm. Check the follower and its log.

  - name: a saturated filter
    interval: 1m
    input_series:
      - { series: 'guard_filter_saturated{node="a",filter="orders"}', values: 1x10 }
      - { series: 'guard_filter_saturated{node="a",filter="users"}', values: 0x10 }
    alert_rule_test:
      - { alertname: GuardFilterSaturated, eval_time: 4m, exp_alerts: [] }
      - alertname: GuardFilterSaturated
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, node: a, filter: orders }
            exp_annotations:
              summary: 'Filter orders could not grow, and lets more unknown ids through'
              description: Load it again with more capacity, within guard.filter-max-bytes and maxmemory.

  - name: reads that go on failing fire, and a moment of it does not
    interval: 15s
    input_series:
      - { series: 'guard_reads_failing{node="a"}', values: 1x20 }
      - { series: 'guard_reads_failing{node="b"}', values: 0x6 1 1 0x12 }
    alert_rule_test:
      - alertname: GuardReadsFailing
        eval_time: 2m30s
        exp_alerts:
          - exp_labels: { severity: critical, node: a }
            exp_annotations:
              summary: 'Reads of a get errors from Redis'
              description: It refuses writes, or keys hold another type. The dashboard names the error, and redis-guard doctor its cause.

  - name: refusals add up, and an unknown id is none
    interval: 1m
    input_series:
      - { series: 'guard_reads_total{node="a",policy="order:"}', values: 0+6000x20 }
      - { series: 'guard_answers_total{node="a",policy="order:",status="failed"}', values: 0+200x20 }
      - { series: 'guard_answers_total{node="a",policy="order:",status="limited"}', values: 0+200x20 }
      - { series: 'guard_answers_total{node="a",policy="order:",status="challenge"}', values: 0+200x20 }
      - { series: 'guard_reads_total{node="a",policy="gated:"}', values: 0+6000x20 }
      - { series: 'guard_answers_total{node="a",policy="gated:",status="absent"}', values: 0+3000x20 }
      - { series: 'guard_answers_total{node="a",policy="gated:",status="limited"}', values: 0+60x20 }
      - { series: 'guard_reads_total{node="a",policy="idle:"}', values: 0+60x20 }
      - { series: 'guard_answers_total{node="a",policy="idle:",status="failed"}', values: 0+60x20 }
    alert_rule_test:
      - { alertname: GuardReadsRefused, eval_time: 4m, exp_alerts: [] }
      - alertname: GuardReadsRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, policy: "order:" }
            exp_annotations:
              summary: '10% of reads under policy "order:" are refused'
              description: Some may be for real rows. Run redis-guard explain on a refused key to see which limit it met.

  - name: a cache that stays cold fires, one that warms up does not
    interval: 1m
    input_series:
      - { series: 'guard_reads_total{node="a",policy="order:"}', values: 0+6000x20 }
      - { series: 'guard_loads_total{node="a",policy="order:"}', values: 0+4800x20 }
      - { series: 'guard_reads_total{node="a",policy="warm:"}', values: 0+6000x20 }
      - { series: 'guard_loads_total{node="a",policy="warm:"}', values: 0+6000x4 24060+60x15 }
      - { series: 'guard_reads_total{node="a",policy="idle:"}', values: 0+60x20 }
      - { series: 'guard_loads_total{node="a",policy="idle:"}', values: 0+60x20 }
    alert_rule_test:
      - { alertname: GuardCacheIneffective, eval_time: 9m, exp_alerts: [] }
      - alertname: GuardCacheIneffective
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, policy: "order:" }
            exp_annotations:
              summary: '80% of reads under policy "order:" reach the database'
              description: Look for evictions, tag misses or unknown ids. node_loads_per_second caps the loads.
