# Prometheus rules for the metrics of `railcheck watch`, and of any command's `-o prometheus:FILE`.
groups:
  - name: railcheck
    rules:
      - alert: FabricFault
        expr: >-
          railcheck_finding{status="fail", check!="port.flaps"} == 1
          unless railcheck_finding{command="watch", check="counters.retries"}
        labels: {severity: critical}
        annotations: &fault
          summary: "{{ $labels.target }}{{ with $labels.subject }} {{ . }}{{ end }} fails {{ $labels.check }}"
          description: "The node is {{ $labels.node }}. railcheck explain {{ $labels.check }} says why it matters."
      # Queue pairs also run out of retries whenever their peer's process ends, which passes in two intervals.
      - alert: FabricRetriesExhausted
        expr: railcheck_finding{status="fail", command="watch", check="counters.retries"} == 1
        for: 5m
        labels: {severity: critical}
        annotations: *fault
      # A flap fails while the link goes on dropping, and warns until it has been quiet. It is one alert throughout.
      - alert: FabricLinkFlapping
        expr: max without (status) (railcheck_finding{status=~"fail|warn", check="port.flaps"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subject }} of {{ $labels.node }} keeps losing its link"
          description: "Each drop ends the jobs that use the rail. Drain the node, and check the cable and its modules."
      - alert: FabricWarning
        expr: railcheck_finding{status="warn", check!="port.flaps"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }}{{ with $labels.subject }} {{ . }}{{ end }} has a warning from {{ $labels.check }}"
          description: "The node is {{ $labels.node }}. railcheck explain {{ $labels.check }} says why it matters."
      - alert: FabricNotVerified
        expr: railcheck_verdict{verdict="unknown"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "railcheck {{ $labels.command }} could not reach or test every target"
      # A fault elsewhere makes the verdict `fail`, which would hide this from FabricNotVerified.
      - alert: FabricTargetNotSeen
        expr: railcheck_finding{command="watch", check="target.reach"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} does not answer railcheck watch, or one of its drivers hangs"
          description: "The node is {{ $labels.node }}. The output of railcheck watch gives the reason."
      - alert: FabricWatchStale
        expr: railcheck_watch_expiry_timestamp_seconds < time()
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "railcheck watch on {{ $labels.instance }} has stopped, or is stuck"
      # The targets of a job that is named after railcheck, and others that served the metrics of `watch` in the last day.
      - alert: FabricWatchDown
        expr: >-
          up{job=~".*railcheck.*"} == 0
          or (up == 0 and on (job, instance) last_over_time(railcheck_watch_expiry_timestamp_seconds[1d]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "railcheck watch on {{ $labels.instance }} cannot be scraped"
      - alert: FabricReportStale
        expr: time() - railcheck_last_run_timestamp_seconds{command="check"} > 3600
        labels: {severity: warning}
        annotations:
          summary: "railcheck has not written its report for an hour"
