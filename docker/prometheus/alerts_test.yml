# Run with: promtool test rules alerts_test.yml
# Beside the series that must fire, most cases have a near miss that must not.

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: only a lasting silence is an outage
    interval: 1m
    input_series:
      - {series: 'up{job="aether-orchestrator"}', values: 1 0 0}
      - {series: 'up{component="broker-1", job="aether-components"}', values: 1 0 0}
      - {series: 'up{component="broker-2", job="aether-components"}', values: 1 0 1}
      - {series: 'up{component="broker-9", job="aether-components"}', values: 1 0 stale}
    alert_rule_test:
      - {alertname: AetherOrchestratorDown, eval_time: 1m}
      - alertname: AetherOrchestratorDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: aether-orchestrator}
            exp_annotations:
              summary: An orchestrator does not answer
              description: Messages still flow, but without a majority of the orchestrators nothing that dies is replaced. Start it again on the same data directory.
      - {alertname: AetherComponentDown, eval_time: 1m}
      - alertname: AetherComponentDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-1, job: aether-components}
            exp_annotations:
              summary: broker-1 does not answer
              description: It is frozen or cannot start. See its detail in /api/state, and its file under the orchestrator's logs/.

  - name: three restarts are a loop
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{component="broker-1", job="aether-components"}', values: 1 2 3 4x30}
      - {series: 'process_start_time_seconds{component="broker-2", job="aether-components"}', values: 1 2 3 3x30}
    alert_rule_test:
      - alertname: AetherCrashLoop
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-1, job: aether-components}
            exp_annotations:
              summary: broker-1 restarted 3 times in 15 minutes
              description: Read the end of its log, and look in the kernel's log for kills for lack of memory.
      - {alertname: AetherCrashLoop, eval_time: 20m}

  - name: a failed recovery fires and then clears
    interval: 1m
    input_series:
      - {series: 'aether_broker_recoveries_total{recovery_path="replacement", result="failure"}', values: 0 1x20}
      - {series: 'aether_broker_recoveries_total{recovery_path="redistribution", result="success"}', values: 0 1x20}
    alert_rule_test:
      - alertname: AetherRecoveryFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, recovery_path: replacement, result: failure}
            exp_annotations:
              summary: A recovery by replacement failed
              description: /api/recoveries gives the cause, and says whether the other path then succeeded.
      - {alertname: AetherRecoveryFailed, eval_time: 15m}

  - name: a failover is no disconnection
    interval: 1m
    input_series:
      - {series: 'aether_client_connected{component="publisher-1"}', values: 1 0 0}
      - {series: 'aether_client_connected{component="publisher-2"}', values: 1 1 0}
    alert_rule_test:
      - alertname: AetherClientDisconnected
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, component: publisher-1}
            exp_annotations:
              summary: publisher-1 has no broker
              description: Check that a broker is ready, and that the client can reach it.

  - name: only the current status counts
    interval: 1m
    input_series:
      - {series: 'aether_broker_health{component="broker-1", status="disk_fault"}', values: 1 1}
      - {series: 'aether_broker_health{component="broker-2", status="disk_fault"}', values: 0 0}
      - {series: 'aether_broker_health{component="broker-2", status="ok"}', values: 1 1}
    alert_rule_test:
      - alertname: AetherDiskFault
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, component: broker-1, status: disk_fault}
            exp_annotations:
              summary: broker-1 has a disk fault and refuses publishes
              description: Its /healthz gives the cause. It resumes once the disk has room and answers. After a failed sync, restart it.

  - name: a broker has no link to itself
    interval: 1m
    input_series:
      - {series: 'aether_broker_roster_members{component="broker-1"}', values: 3x3}
      - {series: 'aether_broker_links{component="broker-1"}', values: 1x3}
      - {series: 'aether_broker_roster_members{component="broker-2"}', values: 3x3}
      - {series: 'aether_broker_links{component="broker-2"}', values: 2x3}
    alert_rule_test:
      - {alertname: AetherBrokerUnlinked, eval_time: 1m}
      - alertname: AetherBrokerUnlinked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-1}
            exp_annotations:
              summary: broker-1 has no link to 1 of its peers
              description: "`aether member list` names them. Mend the network or start them, and `aether member remove` any that are gone for good."

  - name: a refill that makes progress is left alone
    interval: 1m
    input_series:
      - {series: 'aether_broker_behind_messages{component="broker-1"}', values: 20000+1000x10}
      - {series: 'aether_broker_behind_messages{component="broker-2"}', values: 900000-1000x10}
      - {series: 'aether_broker_behind_messages{component="broker-3"}', values: 50x10}
    alert_rule_test:
      - {alertname: AetherBrokerBehind, eval_time: 4m}
      - alertname: AetherBrokerBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-1}
            exp_annotations:
              summary: broker-1 is behind its peers and not catching up
              description: Its disk or its links are slower than the publishers. Check both before retention drops what it lacks.

  - name: a replay that makes progress is left alone
    interval: 1m
    input_series:
      - {series: 'aether_broker_subscription_lag_messages{component="broker-1"}', values: 20000+1000x10}
      - {series: 'aether_broker_subscription_lag_messages{component="broker-2"}', values: 900000-1000x10}
      - {series: 'aether_broker_subscription_lag_messages{component="broker-3"}', values: 50x10}
    alert_rule_test:
      - {alertname: AetherSubscriptionLag, eval_time: 4m}
      - alertname: AetherSubscriptionLag
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-1}
            exp_annotations:
              summary: A subscription on broker-1 is not keeping up
              description: The broker's /status gives each client's lag. Speed the reader up or raise retention, or it will get a gap.

  - name: one missed round is not staleness
    interval: 1m
    input_series:
      - {series: 'aether_broker_snapshot_age_seconds{component="broker-1"}', values: 20+60x3}
      - {series: 'aether_broker_snapshot_age_seconds{component="broker-2"}', values: 20 20 80 20}
    alert_rule_test:
      - alertname: AetherSnapshotStale
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-1}
            exp_annotations:
              summary: broker-1 has no fresh snapshot
              description: If it dies it takes Path B. `aether snapshot take` says why a round fails. Raise this limit if snapshot.interval is above 30s.

  - name: 5% of slow acks fire and 0.5% do not
    interval: 1m
    input_series:
      - {series: 'aether_broker_ack_latency_seconds_bucket{component="broker-1", le="0.5"}', values: 0+950x10}
      - {series: 'aether_broker_ack_latency_seconds_bucket{component="broker-1", le="2.5"}', values: 0+1000x10}
      - {series: 'aether_broker_ack_latency_seconds_bucket{component="broker-1", le="+Inf"}', values: 0+1000x10}
      - {series: 'aether_broker_ack_latency_seconds_bucket{component="broker-2", le="0.5"}', values: 0+995x10}
      - {series: 'aether_broker_ack_latency_seconds_bucket{component="broker-2", le="2.5"}', values: 0+1000x10}
      - {series: 'aether_broker_ack_latency_seconds_bucket{component="broker-2", le="+Inf"}', values: 0+1000x10}
    alert_rule_test:
      - alertname: AetherSlowAcks
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-1}
            exp_annotations:
              summary: broker-1 takes over 500 ms for 1 ack in 100
              description: A durable ack waits for a sync here and on a peer. Check those disks, and the round trip between the hosts.

  - name: failed publishes fire and acked ones do not
    interval: 1m
    input_series:
      - {series: 'aether_publisher_messages_total{component="publisher-1", result="failed"}', values: 0 0 3x20}
      - {series: 'aether_publisher_messages_total{component="publisher-1", result="acked"}', values: 0+60x20}
    alert_rule_test:
      - alertname: AetherPublishesFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, component: publisher-1, result: failed}
            exp_annotations:
              summary: publisher-1 has messages that got no ack
              description: Its send_failure log line gives the cause, which is usually too few brokers in reach for the ack level.
      - {alertname: AetherPublishesFailing, eval_time: 10m}

  - name: durable lag is one alert for the mesh
    interval: 1m
    input_series:
      - {series: 'aether_broker_durable_lag_messages{component="broker-1"}', values: 200000x15}
      - {series: 'aether_broker_durable_lag_messages{component="broker-2"}', values: 200000x15}
    alert_rule_test:
      - {alertname: AetherDurableLag, eval_time: 10m}
      - alertname: AetherDurableLag
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A durable subscription is far behind
              description: "`aether durable list` names it. Start its reader, or `aether durable remove` it."

  - name: loss is told from retention
    interval: 1m
    input_series:
      - {series: 'aether_broker_gaps_total{component="broker-1", reason="lost"}', values: 0 1 1}
      - {series: 'aether_broker_gaps_total{component="broker-2", reason="retention"}', values: 0 1 1}
    alert_rule_test:
      - alertname: AetherMessagesLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, component: broker-1, reason: lost}
            exp_annotations:
              summary: broker-1 gave up on messages that no broker in reach holds
              description: Bring back any broker that is down, with its disk. The gap log lines name the messages.
      - alertname: AetherSubscriberOverrun
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-2, reason: retention}
            exp_annotations:
              summary: A subscriber of broker-2 asked for messages that are no longer kept
              description: Raise retention.bytes or retention.age, or speed the reader up. A replay from the start causes this too.

  - name: old faults and a restart do not fire
    interval: 1m
    input_series:
      - {series: 'aether_subscriber_missing_messages_total{component="subscriber-1"}', values: 0 0 2}
      - {series: 'aether_subscriber_missing_messages_total{component="subscriber-2"}', values: 5 5 0}
      - {series: 'aether_subscriber_duplicates_total{component="subscriber-1"}', values: 5 5 5}
      - {series: 'aether_subscriber_duplicates_total{component="subscriber-2"}', values: 0 0 1}
    alert_rule_test:
      - alertname: AetherMessagesMissing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, component: subscriber-1}
            exp_annotations:
              summary: subscriber-1 found messages skipped
              description: If its /status shows gaps, the brokers' gap alerts say why. With none it is a bug in Aether, so keep the logs and report it.
      - alertname: AetherDuplicateMessages
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, component: subscriber-2}
            exp_annotations:
              summary: subscriber-2 got messages twice or out of order
              description: No failure should cause this. Keep the logs and the brokers' data directories, and report it.

  - name: a host is down only if no orchestrator hears it
    interval: 1m
    input_series:
      - {series: 'aether_host_up{instance="a", host_id="pi-1"}', values: 1 0 0}
      - {series: 'aether_host_up{instance="b", host_id="pi-1"}', values: 1 1 1}
      - {series: 'aether_host_up{instance="a", host_id="pi-2"}', values: 1 0 0}
      - {series: 'aether_host_up{instance="b", host_id="pi-2"}', values: 1 0 0}
      - {series: 'aether_orchestrator_cut_off{instance="a"}', values: 0 1 1}
      - {series: 'aether_orchestrator_cut_off{instance="b"}', values: 0 1 0}
    alert_rule_test:
      - alertname: AetherHostDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, host_id: pi-2}
            exp_annotations:
              summary: The host pi-2 can run nothing
              description: Its agent is silent or its driver has a fault, and `aether mesh hosts` says which. Remove a host that is gone for good.
      - alertname: AetherOrchestratorCutOff
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: An orchestrator has no leader, or hears too few hosts
              description: It replaces nothing. `aether mesh hosts` at that orchestrator says why.

  - name: a takeover is no trouble, and a stalled recording is
    interval: 1m
    input_series:
      - {series: 'aether_broker_recordings_troubled{component="broker-1"}', values: 0 1 1 1}
      - {series: 'aether_broker_recording_replicas_behind{component="broker-1"}', values: 0 0 0 0}
      - {series: 'aether_broker_recordings_unavailable{component="broker-1"}', values: 0 0 0 0}
      - {series: 'aether_broker_recordings_troubled{component="broker-2"}', values: 0 0 0 0}
      - {series: 'aether_broker_recording_replicas_behind{component="broker-2"}', values: 0 0 1 0}
      - {series: 'aether_broker_recordings_unavailable{component="broker-2"}', values: 0 1 0 0}
    alert_rule_test:
      - alertname: AetherRecordingInTrouble
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, component: broker-1}
            exp_annotations:
              summary: broker-1 knows of a recording that is stalled, unavailable or not replicated
              description: "`aether archive list` names it and the cause. Mend that before retention drops what it has yet to record."
