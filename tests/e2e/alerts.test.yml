# For `promtool test rules`. Node a has every fault, and node b is busy but healthy.
rule_files: [../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="oneseat",instance="a"}', values: 0x130 }
      - { series: 'up{job="oneseat",instance="b"}', values: 1x130 }
      - { series: 'oneseat_refusals_total{instance="a",reason="cluster_away"}', values: 1+5x130 }
      - { series: 'oneseat_refusals_total{instance="b",reason="token_expired"}', values: 1+5x130 }
      - { series: 'oneseat_closes_total{instance="a",reason="hub_failed"}', values: _x25 1x105 }
      - { series: 'oneseat_closes_total{instance="a",reason="too_slow"}', values: 1+50x130 }
      - { series: 'oneseat_closes_total{instance="b",reason="too_slow"}', values: 1+5x130 }
      - { series: 'oneseat_connections{instance="a",hub="H"}', values: 1000x130 }
      - { series: 'oneseat_connections{instance="b",hub="H"}', values: 1000x130 }
      - { series: 'oneseat_call_duration_seconds_bucket{instance="a",hub="H",le="0.5"}', values: 0+90x130 }
      - { series: 'oneseat_call_duration_seconds_bucket{instance="a",hub="H",le="2.5"}', values: 0+100x130 }
      - { series: 'oneseat_call_duration_seconds_bucket{instance="a",hub="H",le="+Inf"}', values: 0+100x130 }
      - { series: 'oneseat_call_duration_seconds_bucket{instance="b",hub="H",le="0.5"}', values: 0+100x130 }
      - { series: 'oneseat_call_duration_seconds_bucket{instance="b",hub="H",le="+Inf"}', values: 0+100x130 }
      - { series: 'oneseat_displacements_total{instance="a"}', values: 0+50x60 3001+1x70 }
      - { series: 'oneseat_users{instance="a"}', values: 1000x130 }
      - { series: 'oneseat_draining{instance="a"}', values: 1x130 }
      - { series: 'oneseat_draining{instance="b"}', values: 0x130 }
      - { series: 'oneseat_service_up{instance="a",service="mysql"}', values: 0x130 }
      - { series: 'oneseat_service_up{instance="b",service="mysql"}', values: 1x130 }
      - { series: 'oneseat_unstored_writes{instance="a",kind="login"}', values: 3x130 }
      - { series: 'oneseat_unstored_writes{instance="b",kind="replay"}', values: 300x130 }
      - { series: 'oneseat_lost_writes_total{instance="a",kind="login"}', values: 0+1x130 }
      - { series: 'oneseat_lost_writes_total{instance="b",kind="login"}', values: 1x130 }
      - { series: 'oneseat_replays_lost_total{instance="a"}', values: 0+5x130 }
      - { series: 'oneseat_replays_stored_total{instance="a"}', values: 0+100x130 }
      - { series: 'oneseat_replays_lost_total{instance="b"}', values: 0+1x130 }
      - { series: 'oneseat_replays_stored_total{instance="b"}', values: 0+1000x130 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="OneseatDown",instance="a"}', value: 1 }
          - { labels: '{alertname="OneseatCannotAdmit",instance="a"}', value: 1 }
          - { labels: '{alertname="OneseatHubPanics",instance="a"}', value: 1 }
          - { labels: '{alertname="OneseatCutsClients",instance="a"}', value: 1 }
          - { labels: '{alertname="OneseatSlowCalls",instance="a"}', value: 1 }
          - { labels: '{alertname="OneseatManyDisplacements"}', value: 1 }
          - { labels: '{alertname="OneseatServiceDown",instance="a"}', value: 1 }
          - { labels: '{alertname="OneseatWritesWaiting",instance="a"}', value: 1 }
          - { labels: '{alertname="OneseatWritesLost",instance="a"}', value: 1 }
          - { labels: '{alertname="OneseatReplaysLost",instance="a"}', value: 1 }
      # The panic is old, the displacements have ebbed, and the drain has become long.
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing",alertname=~".*(Panics|Displacements|Drain)"})
        eval_time: 125m
        exp_samples:
          - { labels: '{alertname="OneseatLongDrain",instance="a"}', value: 1 }
