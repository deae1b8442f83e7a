# Each alert has a section in docs/runbook.md.
groups:
  - name: epcc
    rules:
      - alert: EpccDown
        expr: absent(up{job="epcc"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No EPCC replica is up."}

      - alert: EpccReplicaDown
        expr: up{job="epcc"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Replica {{ $labels.instance }} cannot be scraped."}

      - alert: EpccRobotsHalted
        expr: sum by (task) (epcc_robots_halted{job="epcc"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Halted robots on {{ $labels.task }}: {{ $value }}."}

      - alert: EpccRobotsHolding
        expr: |
          sum by (task) (rate(epcc_client_held_steps_total{job="epcc"}[5m]))
            / sum by (task) (rate(epcc_client_steps_total{job="epcc"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of steps on {{ $labels.task }} have no plan."}

      - alert: EpccCyclesFailing
        expr: |
          sum by (task) (increase(epcc_cycles_total{job="epcc", outcome="failure"}[30m]))
            / (sum by (task) (increase(epcc_cycles_total{job="epcc"}[30m])) >= 20) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of cycles on {{ $labels.task }} fail."}

      # The share of moving steps with over 32 times the held-out error, given at least 200 of them.
      # A share, because collisions give a model that fits a few large errors too.
      - alert: EpccSceneChanged
        expr: |
          1 - sum by (task) (increase(epcc_prediction_error_ratio_bucket{job="epcc", le="32.0"}[10m]))
            / (sum by (task) (increase(epcc_prediction_error_ratio_count{job="epcc"}[10m])) >= 200) > 0.3
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The table or camera of {{ $labels.task }} has changed: its model mispredicts."}

      - alert: EpccDeadlinesMissed
        expr: |
          sum by (task) (rate(epcc_deadline_misses_total{job="epcc"}[5m]))
            / sum by (task) (rate(epcc_plans_total{job="epcc"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of plans for {{ $labels.task }} are late."}

      - alert: EpccNearCapacity
        expr: avg(epcc_load{job="epcc"}) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The replicas are at {{ $value | humanizePercentage }} of their capacity."}

      # The window is shorter than `for`, so that a robot which found room at the next replica raises nothing.
      - alert: EpccRobotsRefused
        expr: sum(rate(epcc_refusals_total{job="epcc", reason="capacity"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Robots keep being refused for want of capacity."}

      # A series that begins at 1 shows no increase, so the second line catches a replica's first fault.
      - alert: EpccPlannerFaults
        expr: increase(epcc_refusals_total{job="epcc", reason="internal"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The planner failed on {{ $labels.instance }}."}

      - alert: EpccModelNotLoaded
        expr: epcc_model_errors{job="epcc"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Replica {{ $labels.instance }} cannot load a model."}

      - alert: EpccRedisFailing
        expr: sum(rate(epcc_redis_errors_total{job="epcc"}[2m])) > 0
        for: 10m
        labels: {severity: info}
        annotations: {summary: "Replicas are planning without Redis."}
