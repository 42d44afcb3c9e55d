rule_files: [../../conf/prometheus-rules.yml]
evaluation_interval: 5m

tests:
  - name: a command is hot in sum
    interval: 1m
    input_series:
      - {series: 'heatsink_alert_requests_per_second{job="h",instance="a"}', values: 10000x20}
      - series: heatsink_hot_command_requests_per_second{job="h",instance="a",cmd="GET k",db="0",backend="s1"}
        values: 6000x20
      - series: heatsink_hot_command_requests_per_second{job="h",instance="b",cmd="GET k",db="0",backend="s1"}
        values: 3000x7 6000x12
    alert_rule_test:
      - {eval_time: 5m, alertname: HeatsinkHotCommand, exp_alerts: []}
      - eval_time: 10m
        alertname: HeatsinkHotCommand
        exp_alerts:
          - exp_labels: {severity: warning, job: h, cmd: GET k, db: "0", backend: s1}
            exp_annotations: {summary: "GET k takes 12k requests a second, on s1"}

  - name: a key is hot in sum, by its time and then by its requests that reach Redis
    interval: 5m
    input_series:
      - {series: 'heatsink_alert_requests_per_second{job="h",instance="a"}', values: 10000x4}
      - {series: 'heatsink_alert_busy_percent{job="h",instance="a"}', values: 25x4}
      - series: heatsink_hot_key_requests_per_second{job="h",instance="a",key="k",db="0",backend="s1"}
        values: 50000x4
      - series: heatsink_hot_key_busy_percent{job="h",instance="a",key="k",db="0",backend="s1"}
        values: 15 15 1 1
      - series: heatsink_hot_key_busy_percent{job="h",instance="b",key="k",db="0",backend="s1"}
        values: 5 15 2 2
      - series: heatsink_hot_key_redis_requests_per_second{job="h",instance="a",key="k",db="0",backend="s1"}
        values: 100 100 6000 6000
      - series: heatsink_hot_key_redis_requests_per_second{job="h",instance="b",key="k",db="0",backend="s1"}
        values: 100 100 6000 3000
    alert_rule_test:
      - {eval_time: 0m, alertname: HeatsinkHotKey, exp_alerts: []}
      - eval_time: 5m
        alertname: HeatsinkHotKey
        exp_alerts:
          - exp_labels: {severity: warning, job: h, key: k, db: "0", backend: s1}
            exp_annotations: {summary: "k is hot, and takes 30% of the time of s1"}
      - eval_time: 10m
        alertname: HeatsinkHotKey
        exp_alerts:
          - exp_labels: {severity: warning, job: h, key: k, db: "0", backend: s1}
            exp_annotations: {summary: "k is hot, and takes 3% of the time of s1"}
      - {eval_time: 15m, alertname: HeatsinkHotKey, exp_alerts: []}

  - name: a kind is hot in sum, by its time and then by its requests that reach Redis
    interval: 5m
    input_series:
      - {series: 'heatsink_alert_requests_per_second{job="h",instance="a"}', values: 10000x4}
      - {series: 'heatsink_alert_busy_percent{job="h",instance="a"}', values: 25x4}
      - series: heatsink_hot_kind_requests_per_second{job="h",instance="a",kind="KEYS",backend="s1"}
        values: 50000x4
      - series: heatsink_hot_kind_busy_percent{job="h",instance="a",kind="KEYS",backend="s1"}
        values: 15 15 1 1
      - series: heatsink_hot_kind_busy_percent{job="h",instance="b",kind="KEYS",backend="s1"}
        values: 5 15 2 2
      - series: heatsink_hot_kind_redis_requests_per_second{job="h",instance="a",kind="KEYS",backend="s1"}
        values: 100 100 6000 6000
      - series: heatsink_hot_kind_redis_requests_per_second{job="h",instance="b",kind="KEYS",backend="s1"}
        values: 100 100 6000 3000
    alert_rule_test:
      - {eval_time: 0m, alertname: HeatsinkHotKind, exp_alerts: []}
      - eval_time: 5m
        alertname: HeatsinkHotKind
        exp_alerts:
          - exp_labels: {severity: warning, job: h, kind: KEYS, backend: s1}
            exp_annotations: {summary: "KEYS is hot, and takes 30% of the time of s1"}
      - eval_time: 10m
        alertname: HeatsinkHotKind
        exp_alerts:
          - exp_labels: {severity: warning, job: h, kind: KEYS, backend: s1}
            exp_annotations: {summary: "KEYS is hot, and takes 3% of the time of s1"}
      - {eval_time: 15m, alertname: HeatsinkHotKind, exp_alerts: []}

  - name: traffic goes from 1,000 to 5,000 a second, and stays
    interval: 1m
    input_series:
      - {series: 'heatsink_requests_total{job="h",instance="a"}', values: 0+60000x40 2700000+300000x60}
    alert_rule_test:
      - {eval_time: 40m, alertname: HeatsinkTrafficSurge, exp_alerts: []}
      - eval_time: 50m
        alertname: HeatsinkTrafficSurge
        exp_alerts:
          - exp_labels: {severity: warning, job: h}
            exp_annotations: {summary: "Traffic is at 5k requests a second, over three times the usual"}
      - {eval_time: 90m, alertname: HeatsinkTrafficSurge, exp_alerts: []}

  - name: traffic doubles after eight days
    interval: 1m
    input_series:
      - series: heatsink_requests_total{job="h",instance="a"}
        values: 0+60000x11520 691320000+120000x1800
    alert_rule_test:
      - {eval_time: 8d, alertname: HeatsinkWeeklyGrowth, exp_alerts: []}
      - eval_time: 9d2h
        alertname: HeatsinkWeeklyGrowth
        exp_alerts:
          - exp_labels: {severity: info, job: h}
            exp_annotations: {summary: "The last day had 2 times the traffic of a week before"}

  - name: faults
    interval: 1m
    input_series:
      - {series: 'heatsink_backend_up{instance="a",backend="s1"}', values: 1x7 0x10 1x10}
      - {series: 'heatsink_backend_lacks_tracking{instance="a",backend="s2"}', values: 1x20}
      - {series: 'heatsink_alerts{instance="a",kind="backend_without_leases"}', values: 1x20}
      - {series: 'heatsink_fleet_up{instance="a"}', values: 0x20}
      - {series: 'heatsink_alerts{instance="a",kind="placement_differs"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: HeatsinkBackendDown, exp_alerts: []}
      - eval_time: 15m
        alertname: HeatsinkBackendDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, backend: s1}
            exp_annotations: {summary: "s1 is down, as a sees it"}
      - {eval_time: 25m, alertname: HeatsinkBackendDown, exp_alerts: []}
      - eval_time: 15m
        alertname: HeatsinkBackendNotTracking
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, backend: s2}
            exp_annotations: {summary: "s2 is not reporting outside writes to a"}
      - eval_time: 15m
        alertname: HeatsinkBackendWithoutLeases
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: backend_without_leases}
            exp_annotations: {summary: "a caches nothing of a backend at which it cannot meet the other instances"}
      - eval_time: 15m
        alertname: HeatsinkFleetDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot reach the Redis of its fleet"}
      - eval_time: 15m
        alertname: HeatsinkPlacementDiffers
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, kind: placement_differs}
            exp_annotations: {summary: "a and another member of its fleet place keys differently"}

  - name: errors and refusals
    interval: 1m
    input_series:
      # Of 1,000 requests a second: 50 refused; 50 that get an error; and 8 that do.
      - {series: 'heatsink_requests_total{job="capped"}', values: 0+60000x20}
      - {series: 'heatsink_errors_total{job="capped"}', values: 0+3000x20}
      - {series: 'heatsink_throttled_total{job="capped"}', values: 0+3000x20}
      - {series: 'heatsink_requests_total{job="failing"}', values: 0+60000x20}
      - {series: 'heatsink_errors_total{job="failing"}', values: 0+3000x20}
      - {series: 'heatsink_throttled_total{job="failing"}', values: 0x20}
      - {series: 'heatsink_requests_total{job="usual"}', values: 0+60000x20}
      - {series: 'heatsink_errors_total{job="usual"}', values: 0+480x20}
      - {series: 'heatsink_throttled_total{job="usual"}', values: 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: HeatsinkErrors
        exp_alerts:
          - exp_labels: {severity: critical, job: failing}
            exp_annotations: {summary: "50 requests a second get an error"}
      - eval_time: 15m
        alertname: HeatsinkThrottled
        exp_alerts:
          - exp_labels: {severity: warning, job: capped}
            exp_annotations: {summary: "50 requests a second are refused under limit_qps"}

  - name: a shard fills up and refuses writes, a replica is down, and a reload is refused
    interval: 1m
    input_series:
      - {series: 'heatsink_backend_memory_full_in_seconds{job="h",backend="s1"}', values: 90x20}
      - {series: 'heatsink_backend_refuses_writes{backend="s1",error="OOM"}', values: 0x7 1x12}
      - {series: 'heatsink_replica_up{backend="s1",replica="r"}', values: 0x20}
      - {series: 'heatsink_alerts{instance="a",kind="reload_refused"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: HeatsinkBackendRefusesWrites, exp_alerts: []}
      - eval_time: 10m
        alertname: HeatsinkBackendRefusesWrites
        exp_alerts:
          - exp_labels: {severity: critical, backend: s1, error: OOM}
            exp_annotations: {summary: "s1 refuses writes with OOM"}
      - eval_time: 10m
        alertname: HeatsinkBackendMemory
        exp_alerts:
          - exp_labels: {severity: warning, job: h, backend: s1}
            exp_annotations: {summary: "s1 will be full, and refuse writes, in 1m 30s"}
      - eval_time: 10m
        alertname: HeatsinkReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, backend: s1, replica: r}
            exp_annotations: {summary: "The replica r of s1 takes no reads"}
      - eval_time: 10m
        alertname: HeatsinkReloadRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: reload_refused}
            exp_annotations: {summary: "a refused its conf file, and has its old settings"}

  - name: heatsink is down or stalled, and another program that is down is not its affair
    interval: 1m
    input_series:
      - {series: 'up{job="heatsink",instance="never"}', values: 0x20}
      - {series: 'up{job="pods",instance="a"}', values: 1x6 0x13}
      - {series: 'heatsink_build_info{job="pods",instance="a",version="1"}', values: 1x6 stale}
      - {series: 'up{job="pods",instance="other"}', values: 0x20}
      - {series: 'heatsink_uptime_seconds{job="pods",instance="b"}', values: 0+60x7 420x12}
    alert_rule_test:
      - eval_time: 15m
        alertname: HeatsinkDown
        exp_alerts:
          - exp_labels: {severity: critical, job: heatsink, instance: never}
            exp_annotations: {summary: heatsink at never does not answer}
          - exp_labels: {severity: critical, job: pods, instance: a}
            exp_annotations: {summary: heatsink at a does not answer}
      - {eval_time: 5m, alertname: HeatsinkStalled, exp_alerts: []}
      - eval_time: 15m
        alertname: HeatsinkStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: pods, instance: b}
            exp_annotations: {summary: "heatsink at b is running, but serves no request"}

  - name: latency rises, and stampedes begin
    interval: 1m
    input_series:
      - series: heatsink_command_latency_seconds_bucket{job="h",instance="a",le="0.001"}
        values: 0+1000x10 10500+500x20
      - series: heatsink_command_latency_seconds_bucket{job="h",instance="a",le="0.1"}
        values: 0+1000x10 10500+500x20
      - series: heatsink_command_latency_seconds_bucket{job="h",instance="a",le="+Inf"}
        values: 0+1000x31
      - {series: 'heatsink_command_latency_seconds_count{job="h",instance="a"}', values: 0+1000x31}
      - {series: 'heatsink_wasted_rebuilds_total{job="h",instance="a"}', values: 0x10 0+20x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: HeatsinkHighLatency, exp_alerts: []}
      - {eval_time: 10m, alertname: HeatsinkStampedes, exp_alerts: []}
      - eval_time: 25m
        alertname: HeatsinkHighLatency
        exp_alerts:
          - exp_labels: {severity: warning, job: h, instance: a}
            exp_annotations: {summary: One request in a hundred takes over 100ms through a}
      - eval_time: 30m
        alertname: HeatsinkStampedes
        exp_alerts:
          - exp_labels: {severity: info, job: h}
            exp_annotations: {summary: Stampedes wasted 300 rebuilds in 15 minutes; /stampedes names the keys}
