# Alerts on the text of pqpool_metrics(). List this file under rule_files in prometheus.yml.
groups:
  - name: pqpool
    rules:
      - alert: PqpoolCallersWaiting
        expr: pqpool_waiters > 0
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "Callers of pool {{ $labels.pool }} have been queueing for 30 seconds"
          description: "{{ $value }} are waiting. pqpool_dump() shows who holds each connection."

      - alert: PqpoolAcquireTimeouts
        expr: increase(pqpool_timeouts_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "Callers of pool {{ $labels.pool }} timed out in the last 5 minutes"
          description: "Each caller's error message names the oldest holders or the connect error."

      - alert: PqpoolNearlyFull
        expr: pqpool_connections{state="active"} / ignoring (state) pqpool_max_size > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} has been over 80 % in use for 5 minutes"
          description: "Shorten the leases, or raise max_size to what pqpool_dump() suggests."

      # A pool with min_idle=0 that nobody uses has nothing idle either, hence the last condition.
      - alert: PqpoolNotGrowing
        expr: >
          pqpool_connections{state="idle"} == 0
          and ignoring (state) pqpool_connections{state="active"} < ignoring (state) pqpool_max_size
          and ignoring (state) (
            pqpool_connections{state="active"} + ignoring (state) pqpool_waiters > 0
          )
          unless ignoring (state) pqpool_suspended == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} is below max_size but has no idle connection"
          description: "Connects are slow or failing, or connect_rate or min_idle is too low."

      - alert: PqpoolServerUnreachable
        expr: pqpool_server_unreachable == 1
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: "Pool {{ $labels.pool }} cannot reach its server"
          description: "pqpool_dump() and the log hold the last connect error."
