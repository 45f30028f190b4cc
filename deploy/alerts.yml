# Example Prometheus rules. They assume that the bot's /metrics is scraped under the job name "watchgate".
# Every bot reports the same figures, so the rules take their maximum and not their sum.
groups:
  - name: watchgate
    rules:
      - alert: WatchgateDown
        expr: absent(up{job="watchgate"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No bot answers, or the main database is unreachable. Run `watchgate doctor`.
      - alert: WatchgateGateAway
        expr: max(watchgate_polls_due) unless max(watchgate_proposals)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The gate is unreachable, so no alerts are posted and no actions run.
      - alert: WatchgatePartFailing
        expr: min by (part) (watchgate_healthy) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.part }} does not work. Run `watchgate doctor`.
      - alert: WatchgateChecksLate
        expr: max(watchgate_scheduling_lag_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Checks are more than five minutes late. No worker runs, or there are too few.
      - alert: WatchgateChecksFailing
        expr: max(rate(watchgate_polls_failed_total[30m])) / max(rate(watchgate_polls_started_total[30m])) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of all checks fail. See /admin/failures.
      - alert: WatchgateDeliveryStalled
        expr: max by (queue) (min_over_time(watchgate_outbox_depth{queue!="quiet"}[30m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.queue }} has not been empty for half an hour. See /admin/retried.
      - alert: WatchgateOutcomeUnknown
        expr: max(watchgate_proposals{state="unknown"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: An action's outcome is unknown, and nobody has answered on its card.
      - alert: WatchgateLeasesExpiring
        expr: max(increase(watchgate_claim_expired_total[1h])) > 100
        labels: {severity: warning}
        annotations:
          summary: Leases keep expiring. Workers are crashing or overloaded.
      - alert: WatchgateSpendHigh
        expr: max(increase(watchgate_llm_cost_total[1d])) > 8
        labels: {severity: warning}
        annotations:
          summary: Models have cost more than $8 in a day, near the default budget of $10. See /admin/dearest.
