# Prometheus alert rules for oneseat. They expect its scrape job to be named `oneseat`.
groups:
  - name: oneseat
    rules:
      - alert: OneseatDown
        expr: up{job="oneseat"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: OneseatCannotAdmit
        expr: sum by (instance, reason) (rate(oneseat_refusals_total{reason=~"cluster_away|redis_full|overloaded|full|token_keys_unavailable|handover_timed_out"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses logins through no fault of theirs: {{ $labels.reason }}"

      - alert: OneseatHubPanics
        # A series appears with its first event, which `increase` alone would miss.
        expr: |
          increase(oneseat_closes_total{reason="hub_failed"}[10m]) > 0
          or (oneseat_closes_total{reason="hub_failed"} unless oneseat_closes_total offset 10m)
        labels: { severity: warning }
        annotations:
          summary: "Hub code has panicked on {{ $labels.instance }}; its log says where"

      - alert: OneseatCutsClients
        expr: |
          sum by (instance) (increase(oneseat_closes_total{reason=~"too_slow|cluster_lost|bad_message|message_too_large"}[5m]))
          > 10 + 0.05 * sum by (instance) (oneseat_connections)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cuts over 5% of its connections in five minutes"

      - alert: OneseatSlowCalls
        expr: histogram_quantile(0.99, sum by (instance, hub, le) (rate(oneseat_call_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the calls to {{ $labels.hub }} on {{ $labels.instance }} take more than 500 ms"

      - alert: OneseatManyDisplacements
        expr: sum(increase(oneseat_displacements_total[10m])) > 20 + 0.25 * sum(oneseat_users)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Logins keep displacing each other; clients may not be sending an instance id"

      - alert: OneseatLongDrain
        expr: oneseat_draining == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has been draining for two hours; `oneseat status` says what it waits for"

      # The rest are for --osu-web.
      - alert: OneseatServiceDown
        expr: oneseat_service_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use osu-web's {{ $labels.service }}; its log says why"

      - alert: OneseatWritesWaiting
        # A replay also counts while it waits for its score, so a busy node always has some.
        expr: oneseat_unstored_writes{kind!="replay"} > 0 or oneseat_unstored_writes > 2000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has had unstored writes for five minutes: {{ $labels.kind }}"

      - alert: OneseatWritesLost
        expr: increase(oneseat_lost_writes_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has lost writes, which its log names: {{ $labels.kind }}"

      - alert: OneseatReplaysLost
        expr: increase(oneseat_replays_lost_total[10m]) > 0.01 * increase(oneseat_replays_stored_total[10m])
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the passed plays on {{ $labels.instance }} get no replay; its log says why"
