# critical: messages are lost or refused, or nothing will heal the mesh.
# warning: the mesh works, with less to spare.

groups:
  - name: aether-processes
    rules:
      - alert: AetherOrchestratorDown
        expr: up{job="aether-orchestrator"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An orchestrator does not answer
          description: Messages still flow, but without a majority of the orchestrators nothing that dies is replaced. Start it again on the same data directory.

      - alert: AetherOrchestratorCutOff
        expr: aether_orchestrator_cut_off == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An orchestrator has no leader, or hears too few hosts
          description: It replaces nothing. `aether mesh hosts` at that orchestrator says why.

      # Every orchestrator reports every host, and one that is cut off misses them all.
      - alert: AetherHostDown
        expr: max by (host_id) (aether_host_up) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The host {{ $labels.host_id }} can run nothing"
          description: Its agent is silent or its driver has a fault, and `aether mesh hosts` says which. Remove a host that is gone for good.

      # Not aether_component_up, which stays at 0 for a component that was removed.
      - alert: AetherComponentDown
        expr: up{job="aether-components"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} does not answer"
          description: It is frozen or cannot start. See its detail in /api/state, and its file under the orchestrator's logs/.

      - alert: AetherCrashLoop
        expr: changes(process_start_time_seconds{job=~"aether-.+"}[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} restarted {{ $value }} times in 15 minutes"
          description: Read the end of its log, and look in the kernel's log for kills for lack of memory.

      - alert: AetherRecoveryFailed
        expr: increase(aether_broker_recoveries_total{result="failure"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A recovery by {{ $labels.recovery_path }} failed"
          description: /api/recoveries gives the cause, and says whether the other path then succeeded.

      - alert: AetherClientDisconnected
        expr: aether_client_connected == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} has no broker"
          description: Check that a broker is ready, and that the client can reach it.

  - name: aether-brokers
    rules:
      - alert: AetherDiskFault
        expr: aether_broker_health{status="disk_fault"} == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} has a disk fault and refuses publishes"
          description: Its /healthz gives the cause. It resumes once the disk has room and answers. After a failed sync, restart it.

      - alert: AetherBrokerUnlinked
        expr: aether_broker_roster_members - 1 - aether_broker_links > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} has no link to {{ $value }} of its peers"
          description: "`aether member list` names them. Mend the network or start them, and `aether member remove` any that are gone for good."

      - alert: AetherBrokerBehind
        expr: aether_broker_behind_messages > 10000 and deriv(aether_broker_behind_messages[5m]) >= 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} is behind its peers and not catching up"
          description: Its disk or its links are slower than the publishers. Check both before retention drops what it lacks.

      - alert: AetherRecordingInTrouble
        expr: aether_broker_recordings_troubled + aether_broker_recording_replicas_behind + aether_broker_recordings_unavailable > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} knows of a recording that is stalled, unavailable or not replicated"
          description: "`aether archive list` names it and the cause. Mend that before retention drops what it has yet to record."

      - alert: AetherSnapshotStale
        expr: aether_broker_snapshot_age_seconds > 45
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} has no fresh snapshot"
          description: If it dies it takes Path B. `aether snapshot take` says why a round fails. Raise this limit if snapshot.interval is above 30s.

      - alert: AetherSlowAcks
        expr: histogram_quantile(0.99, sum by (component, le) (rate(aether_broker_ack_latency_seconds_bucket[5m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} takes over 500 ms for 1 ack in 100"
          description: A durable ack waits for a sync here and on a peer. Check those disks, and the round trip between the hosts.

  - name: aether-messages
    rules:
      - alert: AetherPublishesFailing
        expr: increase(aether_publisher_messages_total{result="failed"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} has messages that got no ack"
          description: Its send_failure log line gives the cause, which is usually too few brokers in reach for the ack level.

      - alert: AetherSubscriptionLag
        expr: aether_broker_subscription_lag_messages > 10000 and deriv(aether_broker_subscription_lag_messages[5m]) >= 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A subscription on {{ $labels.component }} is not keeping up"
          description: The broker's /status gives each client's lag. Speed the reader up or raise retention, or it will get a gap.

      # Every broker knows every durable subscription, so one alert speaks for all.
      - alert: AetherDurableLag
        expr: max(aether_broker_durable_lag_messages) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A durable subscription is far behind
          description: "`aether durable list` names it. Start its reader, or `aether durable remove` it."

      - alert: AetherMessagesLost
        expr: increase(aether_broker_gaps_total{reason="lost"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} gave up on messages that no broker in reach holds"
          description: Bring back any broker that is down, with its disk. The gap log lines name the messages.

      - alert: AetherSubscriberOverrun
        expr: increase(aether_broker_gaps_total{reason!="lost"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A subscriber of {{ $labels.component }} asked for messages that are no longer kept"
          description: Raise retention.bytes or retention.age, or speed the reader up. A replay from the start causes this too.

      - alert: AetherMessagesMissing
        expr: increase(aether_subscriber_missing_messages_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} found messages skipped"
          description: If its /status shows gaps, the brokers' gap alerts say why. With none it is a bug in Aether, so keep the logs and report it.

      - alert: AetherDuplicateMessages
        expr: increase(aether_subscriber_duplicates_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} got messages twice or out of order"
          description: No failure should cause this. Keep the logs and the brokers' data directories, and report it.
