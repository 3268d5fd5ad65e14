rule_files: [follow-alerts.yml]

tests:
  - name: a standby, a restart and one repair are no alarm
    interval: 1m
    input_series:
      - { series: 'guard_follow_active{follower="shop", instance="a"}', values: 1x20 0 1x20 }
      - { series: 'guard_follow_active{follower="shop", instance="b"}', values: 0x20 1 0x20 }
      - { series: 'guard_follow_lag_seconds{follower="shop", instance="a"}', values: 0.1x20 9 0.1x20 }
      - { series: 'guard_follow_repairing{follower="shop", instance="a"}', values: 1x5 0x36 }
      - { series: 'guard_follow_retained_wal_bytes{follower="shop", instance="a"}', values: 1e9x42 }
      - { series: 'guard_follow_troubles{follower="shop", instance="a"}', values: 0x9 1 0x31 }
      - { series: 'guard_follow_missed_rows_total{follower="shop", instance="a"}', values: 0x42 }
      - { series: 'guard_follow_pass_age_seconds{follower="shop", instance="a"}', values: 2000x42 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m, exp_samples: [] }

  - name: each failure has its alert
    interval: 1m
    input_series:
      - { series: 'guard_follow_active{follower="gone"}', values: 1 stale }
      - { series: 'guard_follow_active{follower="failing"}', values: 0x40 }
      - { series: 'guard_follow_lag_seconds{follower="failing"}', values: 60x40 }
      - { series: 'guard_follow_active{follower="slow"}', values: 1x40 }
      - { series: 'guard_follow_lag_seconds{follower="slow"}', values: 60x40 }
      - { series: 'guard_follow_retained_wal_bytes{follower="slow"}', values: 2e10x40 }
      - { series: 'guard_follow_repairing{follower="stuck"}', values: 1x40 }
      - { series: 'guard_follow_repairs_total{follower="looping"}', values: 0+5x40 }
      - { series: 'guard_follow_troubles{follower="lacking"}', values: 1x40 }
      - { series: 'guard_follow_uninspected{follower="lacking"}', values: 1x40 }
      - { series: 'guard_follow_missed_rows_total{follower="bypassed"}', values: 0x9 1x31 }
    promql_expr_test:
      - expr: count by (alertname, follower) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="GuardFollowerDown", follower="gone"}', value: 1 }
          - { labels: '{alertname="GuardFollowerDown", follower="failing"}', value: 1 }
          - { labels: '{alertname="GuardFollowerBehind", follower="slow"}', value: 1 }
          - { labels: '{alertname="GuardFollowerRetainsWal", follower="slow"}', value: 1 }
          - { labels: '{alertname="GuardFollowerRepairing", follower="stuck"}', value: 1 }
          - { labels: '{alertname="GuardFollowerRepairing", follower="looping"}', value: 1 }
          - { labels: '{alertname="GuardFollowerInTrouble", follower="lacking"}', value: 1 }
          - { labels: '{alertname="GuardFollowerNotInspecting", follower="lacking"}', value: 1 }
          - { labels: '{alertname="GuardFollowerMissedRow", follower="bypassed"}', value: 1 }
