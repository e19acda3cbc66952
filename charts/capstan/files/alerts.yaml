# Prometheus rules. The chart narrows the job to its release. docs/monitoring.md says what to do about each.
groups:
  - name: capstan
    rules:
      - alert: CapstanDown
        expr: absent(up{job="capstan"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Capstan is up. Clusters cannot be created, upgraded or deleted, and Cluster API cannot restart.
      - alert: CapstanNoLeader
        expr: max(capstan_leader{job="capstan"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Capstan holds the Lease, so no addon is applied and no Machine upgraded.
      - alert: CapstanUpgradeFailed
        expr: sum(capstan_upgrades{job="capstan", state="failed"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An in-place upgrade has stopped at a failure, and waits for a retry or a cancel.
      - alert: CapstanUpgradeHeld
        expr: sum(capstan_upgrades{job="capstan", state="held"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: An in-place upgrade has been held for an hour.
      - alert: CapstanAddonsFailing
        expr: sum by (state) (capstan_addons{job="capstan", state=~"failed|refused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} addons are in the state {{ $labels.state }}."
      - alert: CapstanRolloutHalted
        expr: max by (policy) (capstan_rollout_policy_state{job="capstan", state="halted"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The RolloutPolicy {{ $labels.policy }} has halted a change, because too many Clusters failed at it.
      - alert: CapstanRolloutInvalid
        expr: max by (policy) (capstan_rollout_policy_state{job="capstan", state="invalid"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The RolloutPolicy {{ $labels.policy }} is invalid, and holds the changes of its Clusters.
      - alert: CapstanHookFailing
        expr: sum by (hook) (rate(capstan_hook_calls_total{job="capstan", outcome="fail"}[20m])) > 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: Calls of {{ $labels.hook }} keep failing.
      - alert: CapstanForbidden
        expr: sum(rate(capstan_api_requests_total{job="capstan", site="management", code=~"401|403"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The management cluster refuses Capstan's requests. Its log names the permission.
      - alert: CapstanCertificateExpiring
        expr: min(capstan_certificate_expiry_timestamp_seconds{job="capstan"}) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Capstan's serving certificate expires within a week.
