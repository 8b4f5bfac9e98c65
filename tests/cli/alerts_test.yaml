# promtool test rules tests/cli/alerts_test.yaml
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy fabric, with a check that cannot be made
    interval: 1m
    input_series:
      - {series: 'railcheck_verdict{command="watch",verdict="unknown"}', values: 1 0x60}
      - {series: 'railcheck_finding{command="watch",status="unknown",check="qos.pfc"}', values: 1x60}
      - {series: 'railcheck_watch_expiry_timestamp_seconds{job="a",instance="gpu-1"}', values: 80+60x60}
      - {series: 'railcheck_last_run_timestamp_seconds{command="check"}', values: 0+60x60}
      - {series: 'up{job="a",instance="gpu-1"}', values: 1x60}
      - {series: 'up{job="another exporter",instance="gpu-1"}', values: 0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}

  - name: a failure fires at once, and a warning once it has lasted
    interval: 1m
    input_series:
      - series: railcheck_finding{target="decode-0",node="gpu-1",status="fail",check="port.state",subject="mlx5_0"}
        values: 1x20
      - series: railcheck_finding{target="decode-0",node="gpu-1",status="warn",check="port.mtu",subject="mlx5_1"}
        values: 1x20
    alert_rule_test:
      - eval_time: 0m
        alertname: FabricFault
        exp_alerts:
          - exp_labels: {severity: critical, target: decode-0, node: gpu-1, status: fail, check: port.state, subject: mlx5_0}
            exp_annotations:
              summary: decode-0 mlx5_0 fails port.state
              description: The node is gpu-1. railcheck explain port.state says why it matters.
      - {eval_time: 9m, alertname: FabricWarning}
      - eval_time: 10m
        alertname: FabricWarning
        exp_alerts:
          - exp_labels: {severity: warning, target: decode-0, node: gpu-1, status: warn, check: port.mtu, subject: mlx5_1}
            exp_annotations:
              summary: decode-0 mlx5_1 has a warning from port.mtu
              description: The node is gpu-1. railcheck explain port.mtu says why it matters.

  - name: retries that run out once, as when a peer is killed, and those that go on running out
    interval: 1m
    input_series:
      - series: railcheck_finding{command="watch",target="a",status="fail",check="counters.retries"}
        values: 1 1 stale
      - series: railcheck_finding{command="watch",target="b",status="fail",check="counters.retries"}
        values: 1x10
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1m, exp_samples: []}
      - expr: count by (alertname, target) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="FabricRetriesExhausted",target="b"}', value: 1}]

  - name: a flap is one alert, whether it fails or warns, and ends when it clears
    interval: 1m
    input_series:
      - series: railcheck_finding{node="gpu-1",status="fail",check="port.flaps",subject="mlx5_0"}
        values: 1x4 stale
      - series: railcheck_finding{node="gpu-1",status="warn",check="port.flaps",subject="mlx5_0"}
        values: _x5 1x14 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: FabricFault}
      - {eval_time: 18m, alertname: FabricWarning}
      - eval_time: 1m
        alertname: FabricLinkFlapping
        exp_alerts: &flapping
          - exp_labels: {severity: critical, node: gpu-1, check: port.flaps, subject: mlx5_0}
            exp_annotations:
              summary: mlx5_0 of gpu-1 keeps losing its link
              description: Each drop ends the jobs that use the rail. Drain the node, and check the cable and its modules.
      - {eval_time: 18m, alertname: FabricLinkFlapping, exp_alerts: *flapping}
      - {eval_time: 21m, alertname: FabricLinkFlapping}

  - name: a target that is not seen
    interval: 1m
    input_series:
      - series: railcheck_finding{command="watch",target="decode-0",node="gpu-1",check="target.reach",status="unknown"}
        values: 1x40
      - {series: 'railcheck_verdict{command="watch",verdict="unknown"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 14m, alertname: FabricTargetNotSeen}
      - eval_time: 15m
        alertname: FabricTargetNotSeen
        exp_alerts:
          - exp_labels: {severity: warning, command: watch, target: decode-0, node: gpu-1, check: target.reach, status: unknown}
            exp_annotations:
              summary: decode-0 does not answer railcheck watch, or one of its drivers hangs
              description: The node is gpu-1. The output of railcheck watch gives the reason.
      - {eval_time: 29m, alertname: FabricNotVerified}
      - eval_time: 30m
        alertname: FabricNotVerified
        exp_alerts:
          - exp_labels: {severity: warning, command: watch, verdict: unknown}
            exp_annotations: {summary: railcheck watch could not reach or test every target}

  - name: a file that is no longer written, and a server that no longer answers
    interval: 1m
    input_series:
      - {series: 'railcheck_watch_expiry_timestamp_seconds{job="a",instance="gpu-1"}', values: 80x70}
      - {series: 'railcheck_watch_expiry_timestamp_seconds{job="a",instance="gpu-2"}', values: 80 stale}
      - {series: 'up{job="a",instance="gpu-2"}', values: 1 0x70}
      - {series: 'railcheck_last_run_timestamp_seconds{command="check"}', values: 0x70}
    alert_rule_test:
      - {eval_time: 5m, alertname: FabricWatchStale}
      - eval_time: 8m
        alertname: FabricWatchStale
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: gpu-1}
            exp_annotations: {summary: "railcheck watch on gpu-1 has stopped, or is stuck"}
      - eval_time: 70m
        alertname: FabricWatchDown
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: gpu-2}
            exp_annotations: {summary: railcheck watch on gpu-2 cannot be scraped}
      - {eval_time: 60m, alertname: FabricReportStale}
      - eval_time: 61m
        alertname: FabricReportStale
        exp_alerts:
          - exp_labels: {severity: warning, command: check}
            exp_annotations: {summary: railcheck has not written its report for an hour}

  - name: a watch that never started, beside another program that is down
    interval: 1m
    input_series:
      - {series: 'up{job="railcheck",instance="gpu-1"}', values: 0x10}
      - {series: 'up{job="railcheck",instance="gpu-2"}', values: 1x10}
      - {series: 'up{job="node",instance="gpu-3"}', values: 0x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: FabricWatchDown
        exp_alerts:
          - exp_labels: {severity: warning, job: railcheck, instance: gpu-1}
            exp_annotations: {summary: railcheck watch on gpu-1 cannot be scraped}
