# For "promtool test rules": each alert is quiet at first, and then fires.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'stint_store_up{job="api", instance="a"}', values: 1 0 1 0 0 0}
    alert_rule_test:
      - {alertname: StintStoreDown, eval_time: 2m}
      - alertname: StintStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: api, instance: a, severity: critical}
            exp_annotations:
              summary: a cannot use Redis, and decides alone.
              action: Limits are approximate until it is back. The node's log has the error.

  - interval: 1m
    input_series:
      - {series: 'stint_requests_total{job="api", instance="a", outcome="admitted"}', values: 0+900x30}
      - {series: 'stint_requests_total{job="api", instance="a", outcome="overloaded"}', values: 0+0x14 100+100x15}
    alert_rule_test:
      - {alertname: StintShedding, eval_time: 14m}
      - alertname: StintShedding
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: api, severity: warning}
            exp_annotations:
              summary: api is shedding 10% of its requests.
              action: The service is at its capacity. Look for a slow dependency, then at "stint top".

  - interval: 1m
    input_series:
      - {series: 'stint_shed_total{job="api", instance="a", priority="low"}', values: 0+900x30}
      - {series: 'stint_shed_total{job="api", instance="a", priority="critical"}', values: 0+0x14 5+5x15}
    alert_rule_test:
      - {alertname: StintSheddingCritical, eval_time: 14m}
      - alertname: StintSheddingCritical
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: api, severity: critical}
            exp_annotations:
              summary: api is shedding critical requests.
              action: Capacity is below what critical requests alone need. Add some.

  - interval: 1m
    input_series:
      - {series: 'stint_breaker_state{job="api", instance="a", state="closed"}', values: 1 1 1 0 0 0}
    alert_rule_test:
      - {alertname: StintBreakerOpen, eval_time: 2m}
      - alertname: StintBreakerOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: api, instance: a, state: closed, severity: critical}
            exp_annotations:
              summary: a has stopped calling its upstream.
              action: The upstream is failing or slow. The breaker closes by itself when it recovers.

  - interval: 1m
    input_series:
      - {series: 'stint_decisions_total{job="api", instance="a", rule="user", outcome="admitted"}', values: 0+600x40}
      - {series: 'stint_decisions_total{job="api", instance="a", rule="user", outcome="refused"}', values: 0+100x19 2500+600x20}
    alert_rule_test:
      - {alertname: StintRuleRefusingMany, eval_time: 19m}
      - alertname: StintRuleRefusingMany
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: api, rule: user, severity: warning}
            exp_annotations:
              summary: Rule user is refusing 50% of the requests it meets.
              action: If "stint top" shows one caller, block it. If it shows many, the limit may be too tight.

  - interval: 1m
    input_series:
      - {series: 'stint_policy_reload_failing{job="api", instance="a"}', values: 0 1 1 0 1+0x10}
    alert_rule_test:
      - {alertname: StintReloadFailing, eval_time: 3m}
      - alertname: StintReloadFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: api, instance: a, severity: warning}
            exp_annotations:
              summary: a is running an older policy than its file.
              action: Mend the file before a restart, which would fail. "stint check" shows the mistake.

  - interval: 1m
    input_series:
      - {series: 'stint_keys_evicted_total{job="api", instance="a"}', values: 7+0x14 10+10x15}
    alert_rule_test:
      - {alertname: StintEvictingKeys, eval_time: 14m}
      - alertname: StintEvictingKeys
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: api, instance: a, severity: warning}
            exp_annotations:
              summary: a is forgetting usage, because its key table is full.
              action: Look for a rule that counts by something that callers can vary freely.

  - interval: 1m
    input_series:
      - {series: 'stint_decision_duration_seconds_bucket{job="api", instance="a", le="0.016777216"}', values: 0+100x14 1400+0x15}
      - {series: 'stint_decision_duration_seconds_bucket{job="api", instance="a", le="0.067108864"}', values: 0+100x30}
      - {series: 'stint_decision_duration_seconds_bucket{job="api", instance="a", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: StintDecisionsSlow, eval_time: 14m}
      - alertname: StintDecisionsSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: api, severity: warning}
            exp_annotations:
              summary: Decisions in api take over 50 ms at p99.
              action: Look at the round trip to Redis, and at the node's CPU.
