# Alerting rules for heatsink's /metrics. List this file under `rule_files` in prometheus.yml.
# They take each Prometheus job for one group of instances.
groups:
  - name: heatsink
    rules:
      # The second line finds it in a job of any name.
      - alert: HeatsinkDown
        expr: >
          up{job=~".*heatsink.*"} == 0
          or up == 0 and on (job, instance) last_over_time(heatsink_build_info[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'heatsink at {{ $labels.instance }} does not answer'

      # Its metrics come from another thread, which goes on answering.
      - alert: HeatsinkStalled
        expr: changes(heatsink_uptime_seconds[2m]) == 0 and count_over_time(heatsink_uptime_seconds[2m]) > 1
        labels: {severity: critical}
        annotations:
          summary: 'heatsink at {{ $labels.instance }} is running, but serves no request'

      - alert: HeatsinkHighLatency
        expr: >
          histogram_quantile(0.99, sum by (job, instance, le) (rate(heatsink_command_latency_seconds_bucket[5m]))) > 0.05
          and sum by (job, instance) (rate(heatsink_command_latency_seconds_count[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'One request in a hundred takes over {{ $value | humanizeDuration }} through {{ $labels.instance }}'

      - alert: HeatsinkStampedes
        expr: sum by (job) (increase(heatsink_wasted_rebuilds_total[15m])) > 100
        labels: {severity: info}
        annotations:
          summary: 'Stampedes wasted {{ $value | printf "%.0f" }} rebuilds in 15 minutes; /stampedes names the keys'

      - alert: HeatsinkHotCommand
        expr: >
          sum by (job, cmd, db, backend) (heatsink_hot_command_requests_per_second)
          > on (job) group_left min by (job) (heatsink_alert_requests_per_second)
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.cmd }} takes {{ $value | humanize }} requests a second, on {{ $labels.backend }}'

      # These two count only what reaches Redis. The time comes first, so that it is the value shown.
      - alert: HeatsinkHotKey
        expr: >
          sum by (job, key, db, backend) (heatsink_hot_key_busy_percent)
          and (
            sum by (job, key, db, backend) (heatsink_hot_key_busy_percent)
            > on (job) group_left min by (job) (heatsink_alert_busy_percent)
            or
            sum by (job, key, db, backend) (heatsink_hot_key_redis_requests_per_second)
            > on (job) group_left min by (job) (heatsink_alert_requests_per_second)
          )
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.key }} is hot, and takes {{ $value | printf "%.0f" }}% of the time of {{ $labels.backend }}'

      - alert: HeatsinkHotKind
        expr: >
          sum by (job, kind, backend) (heatsink_hot_kind_busy_percent)
          and (
            sum by (job, kind, backend) (heatsink_hot_kind_busy_percent)
            > on (job) group_left min by (job) (heatsink_alert_busy_percent)
            or
            sum by (job, kind, backend) (heatsink_hot_kind_redis_requests_per_second)
            > on (job) group_left min by (job) (heatsink_alert_requests_per_second)
          )
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.kind }} is hot, and takes {{ $value | printf "%.0f" }}% of the time of {{ $labels.backend }}'

      - record: job:heatsink_requests:rate1m
        expr: sum by (job) (rate(heatsink_requests_total[1m]))

      - alert: HeatsinkTrafficSurge
        expr: >
          job:heatsink_requests:rate1m > 1000
          and job:heatsink_requests:rate1m > 3 * quantile_over_time(0.5, job:heatsink_requests:rate1m[30m])
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'Traffic is at {{ $value | humanize }} requests a second, over three times the usual'

      - alert: HeatsinkWeeklyGrowth
        expr: >
          avg_over_time(job:heatsink_requests:rate1m[1d])
          / (avg_over_time(job:heatsink_requests:rate1m[1d] offset 1w) > 100) > 1.5
        for: 1h
        labels: {severity: info}
        annotations:
          summary: 'The last day had {{ $value | humanize }} times the traffic of a week before'

      - alert: HeatsinkBackendDown
        expr: heatsink_backend_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.backend }} is down, as {{ $labels.instance }} sees it'

      - alert: HeatsinkBackendRefusesWrites
        expr: heatsink_backend_refuses_writes == 1
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.backend }} refuses writes with {{ $labels.error }}'

      - alert: HeatsinkBackendMemory
        expr: min by (job, backend) (heatsink_backend_memory_full_in_seconds)
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.backend }} will be full, and refuse writes, in {{ $value | humanizeDuration }}'

      - alert: HeatsinkReplicaDown
        expr: heatsink_replica_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'The replica {{ $labels.replica }} of {{ $labels.backend }} takes no reads'

      - alert: HeatsinkReloadRefused
        expr: heatsink_alerts{kind="reload_refused"} > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} refused its conf file, and has its old settings'

      # Refusals under limit_qps are error replies too, and have the next rule.
      - alert: HeatsinkErrors
        expr: >
          sum by (job) (rate(heatsink_errors_total[5m]) - rate(heatsink_throttled_total[5m])) > 5
          and sum by (job) (rate(heatsink_errors_total[5m]) - rate(heatsink_throttled_total[5m]))
            > 0.01 * sum by (job) (rate(heatsink_requests_total[5m]))
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanize }} requests a second get an error'

      - alert: HeatsinkThrottled
        expr: sum by (job) (rate(heatsink_throttled_total[5m])) >= 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} requests a second are refused under limit_qps'

      - alert: HeatsinkBackendNotTracking
        expr: heatsink_backend_lacks_tracking == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.backend }} is not reporting outside writes to {{ $labels.instance }}'

      - alert: HeatsinkBackendWithoutLeases
        expr: heatsink_alerts{kind="backend_without_leases"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} caches nothing of a backend at which it cannot meet the other instances'

      - alert: HeatsinkFleetDown
        expr: heatsink_fleet_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot reach the Redis of its fleet'

      - alert: HeatsinkPlacementDiffers
        expr: heatsink_alerts{kind="placement_differs"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} and another member of its fleet place keys differently'
