# For `promtool test rules`. Each alert is shown to fire, and to stay quiet on another series or at another time.
rule_files: [../deploy/chart/files/alerts.yml]
tests:
  - name: replicas go down one after the other
    interval: 1m
    input_series:
      - {series: 'up{job="epcc", instance="a"}', values: 0x20}
      - {series: 'up{job="epcc", instance="b"}', values: 1x10 0x9}
      - {series: 'up{job="other", instance="c"}', values: 1x20}
    alert_rule_test:
      - {alertname: EpccDown, eval_time: 10m}
      - alertname: EpccDown
        eval_time: 13m
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: {summary: No EPCC replica is up.}}
      - alertname: EpccReplicaDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: epcc, instance: a}
            exp_annotations: {summary: Replica a cannot be scraped.}

  - name: robots fare badly on one task
    interval: 1m
    input_series:
      - {series: 'epcc_robots_halted{job="epcc", task="bad"}', values: 2x40}
      - {series: 'epcc_robots_halted{job="epcc", task="good"}', values: 0x40}
      - {series: 'epcc_client_steps_total{job="epcc", task="bad"}', values: 0+600x40}
      - {series: 'epcc_client_steps_total{job="epcc", task="good"}', values: 0+600x40}
      - {series: 'epcc_client_held_steps_total{job="epcc", task="bad"}', values: 0+60x40}
      - {series: 'epcc_client_held_steps_total{job="epcc", task="good"}', values: 0+6x40}
      - {series: 'epcc_plans_total{job="epcc", task="bad", budget="lean"}', values: 0+300x40}
      - {series: 'epcc_plans_total{job="epcc", task="good", budget="full"}', values: 0+300x40}
      - {series: 'epcc_deadline_misses_total{job="epcc", task="bad"}', values: 0+15x40}
      - {series: 'epcc_deadline_misses_total{job="epcc", task="good"}', values: 0+1x40}
      - {series: 'epcc_cycles_total{job="epcc", task="bad", outcome="success"}', values: 0+3x40}
      - {series: 'epcc_cycles_total{job="epcc", task="bad", outcome="failure"}', values: 0+1x40}
      - {series: 'epcc_cycles_total{job="epcc", task="good", outcome="success"}', values: 0+19x40}
      - {series: 'epcc_cycles_total{job="epcc", task="good", outcome="failure"}', values: 0+1x40}
      - {series: 'epcc_cycles_total{job="epcc", task="rare", outcome="failure"}', values: 0x20 1x19}
    alert_rule_test:
      - alertname: EpccRobotsHalted
        eval_time: 35m
        exp_alerts:
          - {exp_labels: {severity: critical, task: bad}, exp_annotations: {summary: "Halted robots on bad: 2."}}
      - alertname: EpccRobotsHolding
        eval_time: 35m
        exp_alerts:
          - {exp_labels: {severity: warning, task: bad}, exp_annotations: {summary: 10% of steps on bad have no plan.}}
      - alertname: EpccDeadlinesMissed
        eval_time: 35m
        exp_alerts:
          - {exp_labels: {severity: warning, task: bad}, exp_annotations: {summary: 5% of plans for bad are late.}}
      - alertname: EpccCyclesFailing
        eval_time: 35m
        exp_alerts:
          - {exp_labels: {severity: warning, task: bad}, exp_annotations: {summary: 25% of cycles on bad fail.}}

  - name: a table changes after 20 minutes, and a few large errors on an idle task prove nothing
    interval: 1m
    input_series:
      - {series: 'epcc_prediction_error_ratio_count{job="epcc", task="pusht"}', values: 0+100x40}
      - {series: 'epcc_prediction_error_ratio_bucket{job="epcc", task="pusht", le="32.0"}', values: 0+90x20 1820+20x19}
      - {series: 'epcc_prediction_error_ratio_count{job="epcc", task="idle"}', values: 0+5x40}
      - {series: 'epcc_prediction_error_ratio_bucket{job="epcc", task="idle", le="32.0"}', values: 0x40}
    alert_rule_test:
      - {alertname: EpccSceneChanged, eval_time: 20m}
      - alertname: EpccSceneChanged
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, task: pusht}
            exp_annotations: {summary: "The table or camera of pusht has changed: its model mispredicts."}

  - name: a burst of load and Redis errors passes, and then they stay
    interval: 1m
    input_series:
      - {series: 'epcc_load{job="epcc", instance="a"}', values: 1x40}
      - {series: 'epcc_load{job="epcc", instance="b"}', values: 0.5x20 0.8x19}
      - {series: 'epcc_refusals_total{job="epcc", reason="capacity"}', values: 0x15 9x4 10+9x19}
      - {series: 'epcc_refusals_total{job="epcc", reason="not_found"}', values: 0+9x40}
      - {series: 'epcc_redis_errors_total{job="epcc"}', values: 0x15 9x4 10+9x19}
    alert_rule_test:
      - {alertname: EpccNearCapacity, eval_time: 20m}
      - {alertname: EpccRobotsRefused, eval_time: 22m}
      - {alertname: EpccRedisFailing, eval_time: 27m}
      - alertname: EpccNearCapacity
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The replicas are at 90% of their capacity.}
      - alertname: EpccRobotsRefused
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Robots keep being refused for want of capacity.}
      - alertname: EpccRedisFailing
        eval_time: 35m
        exp_alerts:
          - {exp_labels: {severity: info}, exp_annotations: {summary: Replicas are planning without Redis.}}

  - name: a replica's first fault alerts, clears, and a second alerts again
    interval: 1m
    input_series:
      - {series: 'epcc_refusals_total{job="epcc", instance="a", reason="internal"}', values: 0x4 1x20 2x10}
    alert_rule_test:
      - alertname: EpccPlannerFaults
        eval_time: 6m
        exp_alerts: &fault
          - exp_labels: {severity: warning, job: epcc, instance: a, reason: internal}
            exp_annotations: {summary: The planner failed on a.}
      - {alertname: EpccPlannerFaults, eval_time: 20m}
      - {alertname: EpccPlannerFaults, eval_time: 28m, exp_alerts: *fault}

  - name: one replica cannot load a model
    interval: 1m
    input_series:
      - {series: 'epcc_model_errors{job="epcc", instance="a"}', values: 1x10}
      - {series: 'epcc_model_errors{job="epcc", instance="b"}', values: 0x10}
    alert_rule_test:
      - alertname: EpccModelNotLoaded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: epcc, instance: a}
            exp_annotations: {summary: Replica a cannot load a model.}
