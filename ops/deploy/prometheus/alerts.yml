# Each job is one stream. The limits are starting points: set the one on risk to what your application can bear.
groups:
  - name: labelsieve
    rules:
      - alert: LabelsieveRiskHigh
        # In regression the risk is a squared error, which needs a limit in your own units.
        expr: |
          max by (job) (labelsieve_recent_risk{bound="low"}) > 0.2
          unless on (job) labelsieve_info{task="regression"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: At least {{ $value | humanizePercentage }} of recent predictions are wrong.
          action: Look for drift or a changed field. A larger budget recovers sooner.

      - alert: LabelsieveAutoRiskHigh
        expr: max by (job) (labelsieve_auto_risk{period="recent",bound="low"}) > max by (job) (labelsieve_max_error)
        labels: {severity: critical}
        annotations:
          summary: At least {{ $value | humanizePercentage }} of recent automatic predictions were wrong.
          action: Review what was done with them, and look for drift or a careless labeller.

      - alert: LabelsieveAutoWithdrawn
        expr: max by (job) (labelsieve_auto_ratio) == 0 and max by (job) (max_over_time(labelsieve_auto_ratio[1d])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No prediction is automatic any more.
          action: Expect more cases for people. Look for drift, and for quizzes that go unanswered.

      - alert: LabelsieveBaselineBetter
        expr: max by (job) (labelsieve_baseline_difference{model="current",bound="high"}) < 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: The baseline is better than the current model.
          action: Keep acting on the baseline. More labels, or the fields that it uses, may close the gap.

      - alert: LabelsieveUnpredicted
        expr: |
          sum by (job) (increase(labelsieve_unpredicted_events_total[15m]))
          > 0.1 * sum by (job) (increase(labelsieve_learner_events_total[15m]))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: More than one event in ten gets a null prediction.
          action: Check that requests are answered, and that events still have the model's fields.

      - alert: LabelsieveAnswersContradict
        expr: sum by (job) (increase(labelsieve_disputes_total[6h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A run of answers has contradicted the earlier ones.
          action: Run labelsieve tail examples, and correct the newest answers if a labeller has slipped.

      - alert: LabelsieveSamplerSilent
        expr: |
          max by (job) (labelsieve_budget_balance) >= 10
          and sum by (job) (increase(labelsieve_learner_events_total[1h])) > 0
          and sum by (job) (increase(labelsieve_requests_total[1h])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events arrive and the budget is unspent, but no label was requested for an hour.
          action: Check whether requests.max_open is reached, and whether the events are all copies of a few.

      - alert: LabelsieveLabellersBehind
        expr: |
          max by (job) (labelsieve_open_requests) >= 0.9 * max by (job) (labelsieve_max_open_requests)
          or (
            max by (job) (labelsieve_open_requests) > 20
            and max by (job) (labelsieve_oldest_open_request_age_seconds) > 86400
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} requests are waiting for an answer."
          action: Check the labellers and the bridge, or lower the budget. Asking pauses at requests.max_open.

      - alert: LabelsieveNoLearner
        expr: sum by (job) (labelsieve_is_learner) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica is the learner, so nothing is requested or learned.
          action: Run a replica with the role all or learner, and read its log.

      - alert: LabelsieveDown
        expr: |
          count by (job) (last_over_time(labelsieve_is_learner[1d]))
          unless count by (job) (labelsieve_is_learner)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica answers its scrape.
          action: Read the last lines of the log, and run labelsieve check.

      - alert: LabelsieveModelStale
        # A scorer without any model has no version, and counts as 0.
        expr: |
          min by (job) (labelsieve_scorer_model_version or 0 * labelsieve_events_total)
          < max by (job) (labelsieve_model_version offset 10m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A scorer still uses model {{ $value }}, which was replaced over 10 minutes ago.
          action: Read the scorers' logs. Their settings or their release may differ from the learner's.

      - alert: LabelsieveRejections
        expr: |
          sum by (job, reason) (rate(labelsieve_rejected_total[15m]))
          > on (job) group_left 0.01 * sum by (job) (rate(labelsieve_events_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than one message in 100 events is rejected as {{ $labels.reason }}.
          action: Run labelsieve tail rejected.

      - alert: LabelsieveLabelsRejected
        expr: |
          sum by (job) (increase(labelsieve_labels_total{outcome=~"rejected|unmatched"}[1h]))
          > 0.05 * sum by (job) (increase(labelsieve_labels_total[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of labels cannot be used.
          action: Run labelsieve tail rejected, and send the labels again once they are mended.

      - alert: LabelsieveLabellerBad
        expr: max by (job, labeller) (labelsieve_labeller_suspect) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The recent answers of {{ $labels.labeller }} are clearly worse than those of the others.
          action: They count for less already. Talk to that labeller; labelsieve retract takes the answers back.

      - alert: LabelsieveMachineStalled
        expr: |
          max by (job) (labelsieve_machine_open_requests) >= max by (job) (labelsieve_max_open_requests)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The machine does not keep up with its requests, so it is asked no more.
          action: Check that labelsieve bridge llm is running, and read its log.

      - alert: LabelsieveLagGrowing
        expr: |
          max by (job, topic) (labelsieve_lag_records) > 10000
          and max by (job, topic) (labelsieve_lag_records) >= max by (job, topic) (labelsieve_lag_records offset 10m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The backlog of {{ $labels.topic }} is {{ $value | humanize }} records and is not shrinking.
          action: For events, add scorers, up to the number of partitions. Otherwise give the learner more CPU.
