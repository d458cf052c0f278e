# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: a lasting queue alerts, and a passing one does not
    interval: 15s
    input_series:
      - {series: 'pqpool_waiters{pool="stuck"}', values: "0 3 3 3 0"}
      - {series: 'pqpool_waiters{pool="bursty"}', values: "9 9 0 9 9"}
    alert_rule_test:
      - {alertname: PqpoolCallersWaiting, eval_time: 30s}
      - alertname: PqpoolCallersWaiting
        eval_time: 45s
        exp_alerts:
          - exp_labels: {pool: stuck, severity: warning}
            exp_annotations:
              summary: Callers of pool stuck have been queueing for 30 seconds
              description: 3 are waiting. pqpool_dump() shows who holds each connection.
      - {alertname: PqpoolCallersWaiting, eval_time: 1m}

  - name: one timeout alerts, and old ones or a restart do not
    interval: 1m
    input_series:
      - {series: 'pqpool_timeouts_total{pool="once"}', values: "0 0 1x10"}
      - {series: 'pqpool_timeouts_total{pool="restarted"}', values: "7 7 0x10"}
    alert_rule_test:
      - {alertname: PqpoolAcquireTimeouts, eval_time: 1m}
      - alertname: PqpoolAcquireTimeouts
        eval_time: 2m
        exp_alerts:
          - exp_labels: {pool: once, severity: critical}
            exp_annotations:
              summary: Callers of pool once timed out in the last 5 minutes
              description: Each caller's error message names the oldest holders or the connect error.
      - {alertname: PqpoolAcquireTimeouts, eval_time: 8m}

  - name: use above 80 % alerts after 5 minutes, for each process apart
    interval: 1m
    input_series:
      - {series: 'pqpool_max_size{pool="app", instance="a"}', values: "10x6"}
      - {series: 'pqpool_max_size{pool="app", instance="b"}', values: "10x6"}
      - {series: 'pqpool_connections{pool="app", instance="a", state="active"}', values: "9x6"}
      - {series: 'pqpool_connections{pool="app", instance="b", state="active"}', values: "8x6"}
      - {series: 'pqpool_connections{pool="app", instance="b", state="idle"}', values: "2x6"}
    alert_rule_test:
      - {alertname: PqpoolNearlyFull, eval_time: 4m45s}
      - alertname: PqpoolNearlyFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {pool: app, instance: a, severity: warning}
            exp_annotations:
              summary: Pool app has been over 80 % in use for 5 minutes
              description: Shorten the leases, or raise max_size to what pqpool_dump() suggests.

  - name: nothing idle alerts only in a pool that should grow
    interval: 1m
    input_series:
      - {series: 'pqpool_max_size{pool="starved"}', values: "10x3"}
      - {series: 'pqpool_connections{pool="starved", state="active"}', values: "4x3"}
      - {series: 'pqpool_connections{pool="starved", state="idle"}', values: "0x3"}
      - {series: 'pqpool_waiters{pool="starved"}', values: "0x3"}

      - {series: 'pqpool_max_size{pool="healthy"}', values: "10x3"}
      - {series: 'pqpool_connections{pool="healthy", state="active"}', values: "4x3"}
      - {series: 'pqpool_connections{pool="healthy", state="idle"}', values: "1x3"}
      - {series: 'pqpool_waiters{pool="healthy"}', values: "0x3"}

      - {series: 'pqpool_max_size{pool="full"}', values: "10x3"}
      - {series: 'pqpool_connections{pool="full", state="active"}', values: "10x3"}
      - {series: 'pqpool_connections{pool="full", state="idle"}', values: "0x3"}
      - {series: 'pqpool_waiters{pool="full"}', values: "5x3"}

      - {series: 'pqpool_max_size{pool="unused"}', values: "10x3"}
      - {series: 'pqpool_connections{pool="unused", state="active"}', values: "0x3"}
      - {series: 'pqpool_connections{pool="unused", state="idle"}', values: "0x3"}
      - {series: 'pqpool_waiters{pool="unused"}', values: "0x3"}

      - {series: 'pqpool_max_size{pool="suspended"}', values: "10x3"}
      - {series: 'pqpool_connections{pool="suspended", state="active"}', values: "0x3"}
      - {series: 'pqpool_connections{pool="suspended", state="idle"}', values: "0x3"}
      - {series: 'pqpool_waiters{pool="suspended"}', values: "5x3"}
      - {series: 'pqpool_suspended{pool="suspended"}', values: "1x3"}
    alert_rule_test:
      - {alertname: PqpoolNotGrowing, eval_time: 1m45s}
      - alertname: PqpoolNotGrowing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {pool: starved, state: idle, severity: warning}
            exp_annotations:
              summary: Pool starved is below max_size but has no idle connection
              description: Connects are slow or failing, or connect_rate or min_idle is too low.

  - name: an outage alerts, and a quick restart does not
    interval: 15s
    input_series:
      - {series: 'pqpool_server_unreachable{pool="down"}', values: "0 1 1 0"}
      - {series: 'pqpool_server_unreachable{pool="restarted"}', values: "0 1 0 0"}
    alert_rule_test:
      - {alertname: PqpoolServerUnreachable, eval_time: 15s}
      - alertname: PqpoolServerUnreachable
        eval_time: 30s
        exp_alerts:
          - exp_labels: {pool: down, severity: critical}
            exp_annotations:
              summary: Pool down cannot reach its server
              description: pqpool_dump() and the log hold the last connect error.
      - {alertname: PqpoolServerUnreachable, eval_time: 45s}
