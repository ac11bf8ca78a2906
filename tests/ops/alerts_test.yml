# For each alert, the job "sick" must fire it and the job "well", which comes close, must not.
rule_files: [../../ops/deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: risk fires on the low end of the interval
    interval: 1m
    input_series:
      - {series: 'labelsieve_recent_risk{job="sick",bound="low"}', values: 0.25x30}
      - {series: 'labelsieve_recent_risk{job="well",bound="low"}', values: 0.1x30}
      - {series: 'labelsieve_recent_risk{job="well",bound="estimate"}', values: 0.3x30}
      - {series: 'labelsieve_recent_risk{job="prices",bound="low"}', values: 900x30}
      - {series: 'labelsieve_info{job="prices",task="regression"}', values: 1x30}
    alert_rule_test:
      - {alertname: LabelsieveRiskHigh, eval_time: 10m}
      - alertname: LabelsieveRiskHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: At least 25% of recent predictions are wrong.
              action: Look for drift or a changed field. A larger budget recovers sooner.

  - name: null predictions fire once they last
    interval: 1m
    input_series:
      - {series: 'labelsieve_learner_events_total{job="sick"}', values: 0+100x90}
      - {series: 'labelsieve_unpredicted_events_total{job="sick"}', values: 0+20x90}
      - {series: 'labelsieve_learner_events_total{job="well"}', values: 0+100x90}
      - {series: 'labelsieve_unpredicted_events_total{job="well"}', values: 0+100x30 3000x60}
    alert_rule_test:
      - alertname: LabelsieveUnpredicted
        eval_time: 80m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: More than one event in ten gets a null prediction.
              action: Check that requests are answered, and that events still have the model's fields.

  - name: a new dispute fires and an old one does not
    interval: 1m
    input_series:
      - {series: 'labelsieve_disputes_total{job="sick"}', values: 0x20 1x20}
      - {series: 'labelsieve_disputes_total{job="well"}', values: 3x41}
    alert_rule_test:
      - {alertname: LabelsieveAnswersContradict, eval_time: 15m}
      - alertname: LabelsieveAnswersContradict
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: A run of answers has contradicted the earlier ones.
              action: Run labelsieve tail examples, and correct the newest answers if a labeller has slipped.

  - name: a silent sampler differs from an idle stream and from a spent budget
    interval: 1m
    input_series:
      - {series: 'labelsieve_budget_balance{job="sick"}', values: 20x90}
      - {series: 'labelsieve_learner_events_total{job="sick"}', values: 0+100x90}
      - {series: 'labelsieve_requests_total{job="sick",kind="learn"}', values: 50x90}
      - {series: 'labelsieve_budget_balance{job="well"}', values: 20x90}
      - {series: 'labelsieve_learner_events_total{job="well"}', values: 0+100x90}
      - {series: 'labelsieve_requests_total{job="well",kind="learn"}', values: 50x90}
      - {series: 'labelsieve_requests_total{job="well",kind="quiz"}', values: 0+1x90}
      - {series: 'labelsieve_budget_balance{job="idle"}', values: 20x90}
      - {series: 'labelsieve_learner_events_total{job="idle"}', values: 100x90}
      - {series: 'labelsieve_requests_total{job="idle",kind="learn"}', values: 50x90}
      - {series: 'labelsieve_budget_balance{job="spent"}', values: 0.5x90}
      - {series: 'labelsieve_learner_events_total{job="spent"}', values: 0+100x90}
      - {series: 'labelsieve_requests_total{job="spent",kind="learn"}', values: 50x90}
    alert_rule_test:
      - alertname: LabelsieveSamplerSilent
        eval_time: 80m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: Events arrive and the budget is unspent, but no label was requested for an hour.
              action: Check whether requests.max_open is reached, and whether the events are all copies of a few.

  - name: labellers are behind when the ledger is full or old, but not for one straggler
    interval: 1m
    input_series:
      - {series: 'labelsieve_open_requests{job="sick"}', values: 950x40}
      - {series: 'labelsieve_max_open_requests{job="sick"}', values: 1000x40}
      - {series: 'labelsieve_open_requests{job="slow"}', values: 950x40}
      - {series: 'labelsieve_max_open_requests{job="slow"}', values: 5000x40}
      - {series: 'labelsieve_oldest_open_request_age_seconds{job="slow"}', values: 90000+60x40}
      - {series: 'labelsieve_open_requests{job="well"}', values: 1x40}
      - {series: 'labelsieve_max_open_requests{job="well"}', values: 1000x40}
      - {series: 'labelsieve_oldest_open_request_age_seconds{job="well"}', values: 90000+60x40}
    alert_rule_test:
      - alertname: LabelsieveLabellersBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations: &behind
              summary: 950 requests are waiting for an answer.
              action: Check the labellers and the bridge, or lower the budget. Asking pauses at requests.max_open.
          - exp_labels: {job: slow, severity: warning}
            exp_annotations: *behind

  - name: a failover is not a missing learner
    interval: 1m
    input_series:
      - {series: 'labelsieve_is_learner{job="sick",instance="a"}', values: 0x10}
      - {series: 'labelsieve_is_learner{job="well",instance="a"}', values: 1 1 stale}
      - {series: 'labelsieve_is_learner{job="well",instance="b"}', values: 0 0 0 0 1x6}
    alert_rule_test:
      - {alertname: LabelsieveDown, eval_time: 9m}
      - alertname: LabelsieveNoLearner
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: sick, severity: critical}
            exp_annotations:
              summary: No replica is the learner, so nothing is requested or learned.
              action: Run a replica with the role all or learner, and read its log.

  - name: one stream is down while another runs
    interval: 1m
    input_series:
      - {series: 'labelsieve_is_learner{job="sick"}', values: 1 1 stale}
      - {series: 'labelsieve_is_learner{job="well"}', values: 1x10}
    alert_rule_test:
      - alertname: LabelsieveDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: sick, severity: critical}
            exp_annotations:
              summary: No replica answers its scrape.
              action: Read the last lines of the log, and run labelsieve check.

  - name: a scorer may trail the learner, but not stand still or lack a model
    interval: 1m
    input_series:
      - {series: 'labelsieve_model_version{job="sick",instance="a"}', values: 5+1x30}
      - {series: 'labelsieve_scorer_model_version{job="sick",instance="a"}', values: 5+1x30}
      - {series: 'labelsieve_events_total{job="sick",instance="b"}', values: 0+9x30}
      - {series: 'labelsieve_model_version{job="stuck",instance="a"}', values: 5+1x30}
      - {series: 'labelsieve_scorer_model_version{job="stuck",instance="b"}', values: 5x30}
      - {series: 'labelsieve_model_version{job="well",instance="a"}', values: 5+1x30}
      - {series: 'labelsieve_scorer_model_version{job="well",instance="b"}', values: 3+1x30}
      - {series: 'labelsieve_events_total{job="well",instance="b"}', values: 0+9x30}
    alert_rule_test:
      - alertname: LabelsieveModelStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: A scorer still uses model 0, which was replaced over 10 minutes ago.
              action: &stale Read the scorers' logs. Their settings or their release may differ from the learner's.
          - exp_labels: {job: stuck, severity: warning}
            exp_annotations:
              summary: A scorer still uses model 5, which was replaced over 10 minutes ago.
              action: *stale

  - name: rejections count against events, also when every event is rejected
    interval: 1m
    input_series:
      - {series: 'labelsieve_rejected_total{job="sick",reason="invalid_json"}', values: 0+50x40}
      - {series: 'labelsieve_events_total{job="sick"}', values: 0x40}
      - {series: 'labelsieve_rejected_total{job="well",reason="invalid_json"}', values: 0+50x40}
      - {series: 'labelsieve_events_total{job="well"}', values: 0+10000x40}
    alert_rule_test:
      - alertname: LabelsieveRejections
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: sick, reason: invalid_json, severity: warning}
            exp_annotations:
              summary: More than one message in 100 events is rejected as invalid_json.
              action: Run labelsieve tail rejected.

  - name: rejected labels count against labels
    interval: 1m
    input_series:
      - {series: 'labelsieve_labels_total{job="sick",outcome="rejected"}', values: 0+1x40}
      - {series: 'labelsieve_labels_total{job="sick",outcome="learned"}', values: 0+5x40}
      - {series: 'labelsieve_labels_total{job="well",outcome="unmatched"}', values: 0+1x40}
      - {series: 'labelsieve_labels_total{job="well",outcome="learned"}', values: 0+50x40}
    alert_rule_test:
      - alertname: LabelsieveLabelsRejected
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: More than 5% of labels cannot be used.
              action: Run labelsieve tail rejected, and send the labels again once they are mended.

  - name: a backlog that is being worked off is no alarm
    interval: 1m
    input_series:
      - {series: 'labelsieve_lag_records{job="sick",topic="events"}', values: 20000+1000x30}
      - {series: 'labelsieve_lag_records{job="well",topic="events"}', values: 900000-1000x30}
      - {series: 'labelsieve_lag_records{job="well",topic="labels"}', values: 0+10x30}
    alert_rule_test:
      - alertname: LabelsieveLagGrowing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: sick, topic: events, severity: warning}
            exp_annotations:
              summary: The backlog of events is 45k records and is not shrinking.
              action: For events, add scorers, up to the number of partitions. Otherwise give the learner more CPU.

  - name: automatic predictions are judged by their own limit
    interval: 1m
    input_series:
      - {series: 'labelsieve_auto_risk{job="sick",period="recent",bound="low"}', values: 0.04x10}
      - {series: 'labelsieve_max_error{job="sick"}', values: 0.03x10}
      - {series: 'labelsieve_auto_risk{job="well",period="recent",bound="low"}', values: 0.04x10}
      - {series: 'labelsieve_auto_risk{job="well",period="recent",bound="high"}', values: 0.2x10}
      - {series: 'labelsieve_max_error{job="well"}', values: 0.05x10}
    alert_rule_test:
      - alertname: LabelsieveAutoRiskHigh
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: sick, severity: critical}
            exp_annotations:
              summary: At least 4% of recent automatic predictions were wrong.
              action: Review what was done with them, and look for drift or a careless labeller.

  - name: only a certificate that there was can be withdrawn
    interval: 1m
    input_series:
      - {series: 'labelsieve_auto_ratio{job="sick"}', values: 0.6x10 0x20}
      - {series: 'labelsieve_auto_ratio{job="young"}', values: 0x30}
      - {series: 'labelsieve_auto_ratio{job="well"}', values: 0.6x10 0.4x20}
    alert_rule_test:
      - alertname: LabelsieveAutoWithdrawn
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: No prediction is automatic any more.
              action: Expect more cases for people. Look for drift, and for quizzes that go unanswered.

  - name: the baseline must be surely better
    interval: 1m
    input_series:
      - {series: 'labelsieve_baseline_difference{job="sick",model="current",bound="high"}', values: -0.01x400}
      - {series: 'labelsieve_baseline_difference{job="well",model="current",bound="high"}', values: 0.01x400}
      - {series: 'labelsieve_baseline_difference{job="well",model="served",bound="high"}', values: -0.01x400}
    alert_rule_test:
      - alertname: LabelsieveBaselineBetter
        eval_time: 370m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: The baseline is better than the current model.
              action: Keep acting on the baseline. More labels, or the fields that it uses, may close the gap.

  - name: a labeller is named once they have stayed suspect
    interval: 1m
    input_series:
      - {series: 'labelsieve_labeller_suspect{job="sick",labeller="ana"}', values: 0x10 1x10}
      - {series: 'labelsieve_labeller_suspect{job="sick",labeller="ben"}', values: 0x18 1x2}
    alert_rule_test:
      - alertname: LabelsieveLabellerBad
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: sick, labeller: ana, severity: warning}
            exp_annotations:
              summary: The recent answers of ana are clearly worse than those of the others.
              action: They count for less already. Talk to that labeller; labelsieve retract takes the answers back.

  - name: a machine has stalled once its requests fill every slot
    interval: 1m
    input_series:
      - {series: 'labelsieve_machine_open_requests{job="sick"}', values: 1000x20}
      - {series: 'labelsieve_max_open_requests{job="sick"}', values: 1000x20}
      - {series: 'labelsieve_machine_open_requests{job="well"}', values: 900x20}
      - {series: 'labelsieve_max_open_requests{job="well"}', values: 1000x20}
    alert_rule_test:
      - alertname: LabelsieveMachineStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: sick, severity: warning}
            exp_annotations:
              summary: The machine does not keep up with its requests, so it is asked no more.
              action: Check that labelsieve bridge llm is running, and read its log.
