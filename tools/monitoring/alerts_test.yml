# Run with: promtool test rules alerts_test.yml
# Each alert has a case in which it fires, and then some in which it must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="weir",instance="a"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirDown
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical}
            exp_annotations:
              summary: Weir does not answer scrapes
              description: Check the process and its log.
  - interval: 1m
    input_series:
      - {series: 'up{job="weir",instance="a"}', values: 1x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirDown, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_ready{job="weir",instance="a"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirNotReady
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical}
            exp_annotations:
              summary: Weir takes no clients
              description: It has been recovering, stopping or out of its cluster for five minutes.
  - interval: 1m
    input_series:
      - {series: 'weir_ready{job="weir",instance="a"}', values: 1x17 0x12}
    alert_rule_test: [{eval_time: 20m, alertname: WeirNotReady, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_ready{job="weir",instance="a"}', values: 0x30}
      - {series: 'weir_cluster_draining{job="weir",instance="a"}', values: 1x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirNotReady, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_loops_stuck{job="weir",instance="a"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirLoopStuck
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical}
            exp_annotations:
              summary: An event loop does not answer
              description: Its clients are not served. Take a goroutine profile.
  - interval: 1m
    input_series:
      - {series: 'weir_loops_stuck{job="weir",instance="a"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirLoopStuck, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_loop_lag_seconds_bucket{job="weir",instance="a",le="0.01"}', values: 0+0x30}
      - {series: 'weir_loop_lag_seconds_bucket{job="weir",instance="a",le="2.5"}', values: 0+60x30}
      - {series: 'weir_loop_lag_seconds_bucket{job="weir",instance="a",le="+Inf"}', values: 0+60x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirLoopLag
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Event loops are over 100 ms behind
              description: Weir is short of processor time.
  - interval: 1m
    input_series:
      - {series: 'weir_loop_lag_seconds_bucket{job="weir",instance="a",le="0.01"}', values: 0+60x30}
      - {series: 'weir_loop_lag_seconds_bucket{job="weir",instance="a",le="2.5"}', values: 0+60x30}
      - {series: 'weir_loop_lag_seconds_bucket{job="weir",instance="a",le="+Inf"}', values: 0+60x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirLoopLag, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_wal_sync_seconds_bucket{job="weir",instance="a",le="0.01"}', values: 0+0x30}
      - {series: 'weir_wal_sync_seconds_bucket{job="weir",instance="a",le="2.5"}', values: 0+60x30}
      - {series: 'weir_wal_sync_seconds_bucket{job="weir",instance="a",le="+Inf"}', values: 0+60x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirSlowSync
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Syncs of the log take over 250 ms
              description: Acknowledgements wait for the disk, or in a cluster for a majority.
  - interval: 1m
    input_series:
      - {series: 'weir_wal_sync_seconds_bucket{job="weir",instance="a",le="0.01"}', values: 0+60x30}
      - {series: 'weir_wal_sync_seconds_bucket{job="weir",instance="a",le="2.5"}', values: 0+60x30}
      - {series: 'weir_wal_sync_seconds_bucket{job="weir",instance="a",le="+Inf"}', values: 0+60x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirSlowSync, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_backpressure_stalled_connections{job="weir",instance="a"}', values: 3x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirBackpressure
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Publishers are being held back
              description: Compare the pending log bytes with the mailbox backlog to see which is behind.
  - interval: 1m
    input_series:
      - {series: 'weir_backpressure_stalled_connections{job="weir",instance="a"}', values: 3x14 0 3x14}
    alert_rule_test: [{eval_time: 20m, alertname: WeirBackpressure, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_store_refusing{job="weir",instance="a",reason="store_min_free"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirRefusingMessages
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical, reason: store_min_free}
            exp_annotations:
              summary: Durable messages are being refused
              description: Free disk space, raise the limit, or purge the largest queues.
  - interval: 1m
    input_series:
      - {series: 'weir_store_refusing{job="weir",instance="a",reason="store_min_free"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirRefusingMessages, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_disk_free_bytes{job="weir",instance="a"}', values: 1200000000x30}
      - {series: 'weir_wal_bytes{job="weir",instance="a"}', values: 9000000000x30}
      - {series: 'weir_store_min_free_bytes{job="weir",instance="a"}', values: 268435456x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirDiskLow
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: The disk is close to store.min_free
              description: Durable messages will be refused there.
  - interval: 1m
    input_series:
      - {series: 'weir_disk_free_bytes{job="weir",instance="a"}', values: 1400000000x30}
      - {series: 'weir_wal_bytes{job="weir",instance="a"}', values: 9000000000x30}
      - {series: 'weir_store_min_free_bytes{job="weir",instance="a"}', values: 268435456x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirDiskLow, exp_alerts: []}]
  - interval: 1m # a small volume that is nearly empty
    input_series:
      - {series: 'weir_disk_free_bytes{job="weir",instance="a"}', values: 100000000x30}
      - {series: 'weir_wal_bytes{job="weir",instance="a"}', values: 1000000x30}
      - {series: 'weir_store_min_free_bytes{job="weir",instance="a"}', values: 10000000x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirDiskLow, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_wal_bytes{job="weir",instance="a"}', values: 75x30}
      - {series: 'weir_store_room_bytes{job="weir",instance="a"}', values: 100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirLogNearLimit
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: The store has used over 70% of its room
              description: From 80%, publishes for the largest backlogs are refused. weir ctl sessions shows those.
  - interval: 1m
    input_series:
      - {series: 'weir_wal_bytes{job="weir",instance="a"}', values: 65x30}
      - {series: 'weir_store_room_bytes{job="weir",instance="a"}', values: 100x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirLogNearLimit, exp_alerts: []}]
  - interval: 1m # at 8% of the room
    input_series:
      - {series: 'weir_wal_bytes{job="weir",instance="a"}', values: 0+40x30}
      - {series: 'weir_backlog_max_bytes{job="weir",instance="a"}', values: 0+40x30}
      - {series: 'weir_store_room_bytes{job="weir",instance="a"}', values: 10000x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirBacklogGrowing
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: At this rate, publishes are refused within four hours
              description: A backlog is filling the store. weir ctl sessions shows the largest.
  - interval: 1m
    input_series:
      - {series: 'weir_wal_bytes{job="weir",instance="a"}', values: 0+20x30}
      - {series: 'weir_backlog_max_bytes{job="weir",instance="a"}', values: 0+20x30}
      - {series: 'weir_store_room_bytes{job="weir",instance="a"}', values: 10000x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirBacklogGrowing, exp_alerts: []}]
  - interval: 1m # dead data, which compaction will remove
    input_series:
      - {series: 'weir_wal_bytes{job="weir",instance="a"}', values: 0+40x30}
      - {series: 'weir_backlog_max_bytes{job="weir",instance="a"}', values: 5x30}
      - {series: 'weir_store_room_bytes{job="weir",instance="a"}', values: 10000x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirBacklogGrowing, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_backlog_max_age_seconds{job="weir",instance="a"}', values: 90000+60x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirBacklogOld
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: A message has waited for over a day
              description: weir ctl sessions --sort oldest shows for whom.
  - interval: 1m
    input_series:
      - {series: 'weir_backlog_max_age_seconds{job="weir",instance="a"}', values: 80000+60x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirBacklogOld, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_session_backlog_age_seconds{job="weir",instance="a",client_id="archiver"}', values: 600+60x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirNamedSessionBehind
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, client_id: archiver}
            exp_annotations:
              summary: A session in metrics.sessions is over 15 minutes behind
              description: weir ctl why says what holds its messages back.
  - interval: 1m
    input_series:
      - {series: 'weir_session_backlog_age_seconds{job="weir",instance="a",client_id="archiver"}', values: 600x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirNamedSessionBehind, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_store_damage_found_total{job="weir",instance="a"}', values: 0x10 1x19}
      - {series: 'process_start_time_seconds{job="weir",instance="a"}', values: -7200x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirDamageFound
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical}
            exp_annotations:
              summary: Damage has been found in the store
              description: The log says what is lost. Check the disk, and run weir store verify.
  - interval: 1m # found before the first scrape
    input_series:
      - {series: 'weir_store_damage_found_total{job="weir",instance="a"}', values: 1x30}
      - {series: 'process_start_time_seconds{job="weir",instance="a"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirDamageFound
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical}
            exp_annotations:
              summary: Damage has been found in the store
              description: The log says what is lost. Check the disk, and run weir store verify.
  - interval: 1m
    input_series:
      - {series: 'weir_store_damage_found_total{job="weir",instance="a"}', values: 1x30}
      - {series: 'process_start_time_seconds{job="weir",instance="a"}', values: -7200x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirDamageFound, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_messages_dropped_total{job="weir",instance="a",reason="store_damaged"}', values: 0x10 1x19}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirLogDamaged
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical, reason: store_damaged}
            exp_annotations:
              summary: Messages could not be read back from the log
              description: Check the disk, and run weir store verify.
  - interval: 1m
    input_series:
      - {series: 'weir_messages_dropped_total{job="weir",instance="a",reason="store_damaged"}', values: 1x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirLogDamaged, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_messages_dropped_total{job="weir",instance="a",reason="session_max_messages"}', values: 0+5x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirDroppingMessages
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, reason: session_max_messages}
            exp_annotations:
              summary: A limit is dropping messages
              description: The reason names the setting. weir ctl sessions shows the largest queues.
  - interval: 1m
    input_series:
      - {series: 'weir_messages_dropped_total{job="weir",instance="a",reason="no_subscribers"}', values: 0+5x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirDroppingMessages, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_messages_dropped_total{job="weir",instance="a",reason="limits_max_session_memory"}', values: 0+5x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirDroppingMessages
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, reason: limits_max_session_memory}
            exp_annotations:
              summary: A limit is dropping messages
              description: The reason names the setting. weir ctl sessions shows the largest queues.
  - interval: 1m
    input_series:
      - {series: 'weir_queue_memory_bytes{job="weir",instance="a"}', values: 95x30}
      - {series: 'weir_limits_max_queue_memory_bytes{job="weir",instance="a"}', values: 100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirQueueMemoryNearLimit
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Queues hold over 60% of limits.max_queue_memory
              description: From about three quarters, publishes for the largest backlogs are refused. The log names the largest.
  - interval: 1m
    input_series:
      - {series: 'weir_queue_memory_bytes{job="weir",instance="a"}', values: 55x30}
      - {series: 'weir_limits_max_queue_memory_bytes{job="weir",instance="a"}', values: 100x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirQueueMemoryNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_queue_memory_bytes{job="weir",instance="a"}', values: 95x30}
      - {series: 'weir_limits_max_queue_memory_bytes{job="weir",instance="a"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirQueueMemoryNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_session_memory_bytes{job="weir",instance="a"}', values: 65x30}
      - {series: 'weir_limits_max_session_memory_bytes{job="weir",instance="a"}', values: 100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirSessionMemoryNearLimit
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Sessions hold over 60% of limits.max_session_memory
              description: From three quarters, the largest sessions get no further subscriptions or wills. The log names the largest.
  - interval: 1m
    input_series:
      - {series: 'weir_session_memory_bytes{job="weir",instance="a"}', values: 55x30}
      - {series: 'weir_limits_max_session_memory_bytes{job="weir",instance="a"}', values: 100x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirSessionMemoryNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_session_memory_bytes{job="weir",instance="a"}', values: 65x30}
      - {series: 'weir_limits_max_session_memory_bytes{job="weir",instance="a"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirSessionMemoryNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_sessions{job="weir",instance="a",state="offline"}', values: 95x30}
      - {series: 'weir_sessions{job="weir",instance="a",state="online"}', values: 200x30}
      - {series: 'weir_session_max_offline{job="weir",instance="a"}', values: 100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirOfflineSessionsNearLimit
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Offline sessions are over 90% of session.max_offline
              description: At the limit empty ones end, and if none is empty new persistent sessions are refused.
  - interval: 1m
    input_series:
      - {series: 'weir_sessions{job="weir",instance="a",state="offline"}', values: 85x30}
      - {series: 'weir_sessions{job="weir",instance="a",state="online"}', values: 200x30}
      - {series: 'weir_session_max_offline{job="weir",instance="a"}', values: 100x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirOfflineSessionsNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_sessions{job="weir",instance="a",state="offline"}', values: 95x30}
      - {series: 'weir_sessions{job="weir",instance="a",state="online"}', values: 200x30}
      - {series: 'weir_session_max_offline{job="weir",instance="a"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirOfflineSessionsNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_retained_messages{job="weir",instance="a"}', values: 95x30}
      - {series: 'weir_retained_max_messages{job="weir",instance="a"}', values: 100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirRetainedMessagesNearLimit
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Retained values are over 90% of retained.max_messages
              description: At the limit new topics are refused.
  - interval: 1m
    input_series:
      - {series: 'weir_retained_messages{job="weir",instance="a"}', values: 85x30}
      - {series: 'weir_retained_max_messages{job="weir",instance="a"}', values: 100x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirRetainedMessagesNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_retained_messages{job="weir",instance="a"}', values: 95x30}
      - {series: 'weir_retained_max_messages{job="weir",instance="a"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirRetainedMessagesNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_retained_bytes{job="weir",instance="a"}', values: 95x30}
      - {series: 'weir_retained_max_bytes{job="weir",instance="a"}', values: 100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirRetainedBytesNearLimit
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Retained values are over 90% of retained.max_bytes
              description: At the limit new and larger values are refused.
  - interval: 1m
    input_series:
      - {series: 'weir_retained_bytes{job="weir",instance="a"}', values: 85x30}
      - {series: 'weir_retained_max_bytes{job="weir",instance="a"}', values: 100x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirRetainedBytesNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_retained_bytes{job="weir",instance="a"}', values: 95x30}
      - {series: 'weir_retained_max_bytes{job="weir",instance="a"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirRetainedBytesNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_connections{job="weir",instance="a"}', values: 95x30}
      - {series: 'weir_limits_max_connections{job="weir",instance="a"}', values: 100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirConnectionsNearLimit
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Connections are over 90% of the limit
              description: Raise limits.max_connections or the descriptor limit.
  - interval: 1m
    input_series:
      - {series: 'weir_connections{job="weir",instance="a"}', values: 85x30}
      - {series: 'weir_limits_max_connections{job="weir",instance="a"}', values: 100x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirConnectionsNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_connections{job="weir",instance="a"}', values: 95x30}
      - {series: 'weir_limits_max_connections{job="weir",instance="a"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirConnectionsNearLimit, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_connections_closed_total{job="weir",instance="a",reason="no_descriptors"}', values: 0+5x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirRefusingConnections
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical, reason: no_descriptors}
            exp_annotations:
              summary: Clients are being turned away
              description: The reason names the limit.
  - interval: 1m
    input_series:
      - {series: 'weir_connections_closed_total{job="weir",instance="a",reason="disconnect"}', values: 0+5x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirRefusingConnections, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_connections_closed_total{job="weir",instance="a",reason="limits_max_session_memory"}', values: 0+5x30}
      - {series: 'weir_connections_closed_total{job="weir",instance="a",reason="session_max_offline"}', values: 0+5x30}
      - {series: 'weir_connections_closed_total{job="weir",instance="a",reason="store_max_bytes"}', values: 0+5x30}
      - {series: 'weir_connections_closed_total{job="weir",instance="a",reason="store_min_free"}', values: 0+5x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirRefusingConnections
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical, reason: limits_max_session_memory}
            exp_annotations:
              summary: Clients are being turned away
              description: The reason names the limit.
          - exp_labels: {job: weir, instance: a, severity: critical, reason: session_max_offline}
            exp_annotations:
              summary: Clients are being turned away
              description: The reason names the limit.
          - exp_labels: {job: weir, instance: a, severity: critical, reason: store_max_bytes}
            exp_annotations:
              summary: Clients are being turned away
              description: The reason names the limit.
          - exp_labels: {job: weir, instance: a, severity: critical, reason: store_min_free}
            exp_annotations:
              summary: Clients are being turned away
              description: The reason names the limit.
  - interval: 1m
    input_series:
      - {series: 'weir_auth_attempts_total{job="weir",instance="a",method="password",result="failed"}', values: 0+120x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirAuthenticationFailures
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, method: password, result: failed}
            exp_annotations:
              summary: Over one authentication a second is failing
              description: The log has the users and addresses.
  - interval: 1m
    input_series:
      - {series: 'weir_auth_attempts_total{job="weir",instance="a",method="password",result="failed"}', values: 0+30x30}
      - {series: 'weir_auth_attempts_total{job="weir",instance="a",method="password",result="ok"}', values: 0+600x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirAuthenticationFailures, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_auth_attempts_total{job="weir",instance="a",method="http",result="unavailable"}', values: 0x10 1+1x30}
      - {series: 'weir_auth_jwks_fetches_total{job="weir",instance="a",result="failed"}', values: 0+6x40}
      - {series: 'weir_auth_jwks_fetches_total{job="weir",instance="a",result="ok"}', values: 0+1x16 16x24}
    alert_rule_test:
      - {eval_time: 15m, alertname: WeirAuthenticationUnavailable, exp_alerts: []}
      - eval_time: 25m
        alertname: WeirAuthenticationUnavailable
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical, method: http, result: unavailable}
            exp_annotations:
              summary: Logins cannot be checked
              description: The log has the cause, under authentication_unavailable.
      - {eval_time: 20m, alertname: WeirTokenKeysStale, exp_alerts: []}
      - eval_time: 40m
        alertname: WeirTokenKeysStale
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, result: failed}
            exp_annotations:
              summary: The keys of tokens cannot be fetched
              description: New keys are not learnt, and revoked ones still work. The log has the cause.
  - interval: 1m
    input_series:
      - {series: 'weir_tls_expiring{job="weir",instance="a"}', values: 0x10 1x19}
    alert_rule_test:
      - {eval_time: 5m, alertname: WeirCertificateExpiring, exp_alerts: []}
      - eval_time: 20m
        alertname: WeirCertificateExpiring
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: A certificate or a revocation list expires soon
              description: Renew it and reload. The log names the file.
  - interval: 1m
    input_series:
      - {series: 'weir_bridge_connected{job="weir",instance="a",bridge="up"}', values: 1x10 0x19}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirBridgeDown
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, bridge: up}
            exp_annotations:
              summary: A bridge is down, or keeps losing its connection
              description: Its queue is filling. weir ctl status has the cause.
  - interval: 1m
    input_series:
      - {series: 'weir_bridge_connected{job="weir",instance="a",bridge="up"}', values: 1x17 0 1x11}
      - {series: 'weir_bridge_failures_total{job="weir",instance="a",bridge="up"}', values: 0x17 1x12}
    alert_rule_test: [{eval_time: 20m, alertname: WeirBridgeDown, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_bridge_held_messages{job="weir",instance="a",bridge="up"}', values: 0x10 7x19}
    alert_rule_test:
      - {eval_time: 12m, alertname: WeirBridgeHolding, exp_alerts: []}
      - eval_time: 20m
        alertname: WeirBridgeHolding
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, bridge: up}
            exp_annotations:
              summary: A bridge's remote refuses messages
              description: They are held and offered again. weir ctl status names a topic and the cause.
  - interval: 1m
    input_series:
      - {series: 'weir_webhook_lag_seconds{job="weir",instance="a",webhook="archive"}', values: 0x10 90x19}
    alert_rule_test:
      - {eval_time: 12m, alertname: WeirWebhookLagging, exp_alerts: []}
      - eval_time: 20m
        alertname: WeirWebhookLagging
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, webhook: archive}
            exp_annotations:
              summary: A webhook is more than a minute behind
              description: Its queue is filling. weir ctl webhook list has the cause.
  - interval: 1m
    input_series:
      - {series: 'weir_webhook_refused_messages{job="weir",instance="a",webhook="archive"}', values: 0x10 7x19}
    alert_rule_test:
      - {eval_time: 12m, alertname: WeirWebhookRefused, exp_alerts: []}
      - eval_time: 20m
        alertname: WeirWebhookRefused
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, webhook: archive}
            exp_annotations:
              summary: A webhook has set messages aside
              description: weir ctl webhook refused lists them. Resend or purge them.
  - interval: 1m
    input_series:
      - {series: 'weir_webhook_removed{job="weir",instance="a",webhook="archive"}', values: 0x10 1x19}
    alert_rule_test:
      - {eval_time: 12m, alertname: WeirWebhookRemoved, exp_alerts: []}
      - eval_time: 20m
        alertname: WeirWebhookRemoved
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, webhook: archive}
            exp_annotations:
              summary: A webhook has left the settings, and goes on queueing
              description: Put it back, or run weir ctl webhook delete.
  - interval: 1m
    input_series:
      - {series: 'weir_reloads_total{job="weir",instance="a",result="failed"}', values: 0x10 1x19}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirReloadFailed
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning, result: failed}
            exp_annotations:
              summary: A reload has failed
              description: The old settings and rules are still in force. The log has the cause.
  - interval: 1m
    input_series:
      - {series: 'weir_reloads_total{job="weir",instance="a",result="ok"}', values: 0x10 1x19}
    alert_rule_test: [{eval_time: 20m, alertname: WeirReloadFailed, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_quorum{job="weir",instance="a"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterNoQuorum
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical}
            exp_annotations:
              summary: A node has no leader or no majority
              description: It acknowledges nothing and takes no clients. weir ctl cluster status shows whom it hears.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_quorum{job="weir",instance="a"}', values: 1x19 0 1x10}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterNoQuorum, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_leader_changes_total{job="weir",instance="a"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterLeaderChanging
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: The leader keeps changing
              description: Acknowledgements pause each time. Look for a slow disk or a lossy network.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_leader_changes_total{job="weir",instance="a"}', values: 1x10 2x20}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterLeaderChanging, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_nodes_ready{job="weir",instance="a"}', values: 2x30}
      - {series: 'weir_cluster_nodes{job="weir",instance="a"}', values: 3x30}
      - {series: 'weir_cluster_quorum{job="weir",instance="a"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterNodeOut
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: A node of the cluster takes no clients
              description: It is down, drained or catching up. weir ctl cluster status names it.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_nodes_ready{job="weir",instance="a"}', values: 3x14 2x15}
      - {series: 'weir_cluster_nodes{job="weir",instance="a"}', values: 3x30}
      - {series: 'weir_cluster_quorum{job="weir",instance="a"}', values: 1x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterNodeOut, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_nodes_ready{job="weir",instance="a"}', values: 0x30}
      - {series: 'weir_cluster_nodes{job="weir",instance="a"}', values: 3x30}
      - {series: 'weir_cluster_quorum{job="weir",instance="a"}', values: 0x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterNodeOut, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_lag_bytes{job="weir",instance="a",node="b"}', values: 20000000x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterNodeLagging
        exp_alerts:
          - exp_labels: {job: weir, instance: a, node: b, severity: warning}
            exp_annotations:
              summary: A node is over 16 MiB behind the log
              description: Its clients get their messages late. Check its disk, processor and network.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_lag_bytes{job="weir",instance="a",node="b"}', values: 2000000x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterNodeLagging, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_held_seconds_total{job="weir",instance="a"}', values: 0+30x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterHeldBack
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Commits wait for a node that lags
              description: The slowest node sets the pace of all publishers. weir_cluster_lag_bytes names it.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_held_seconds_total{job="weir",instance="a"}', values: 0+1x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterHeldBack, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_fences_total{job="weir",instance="a"}', values: 0x10 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterNodeFenced
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: A silent node has been taken for dead
              description: Its clients count as lost, and their wills have gone out. The log names it.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_fences_total{job="weir",instance="a"}', values: 1x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterNodeFenced, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_rejoins_total{job="weir",instance="a"}', values: 0x10 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterNodeRejoined
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: A node has left the cluster and begun again
              description: It was cut off, fenced, too far behind or damaged. Its log has the cause.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_rejoins_total{job="weir",instance="a"}', values: 1x30}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterNodeRejoined, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_sessions_seized_total{job="weir",instance="a"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterSessionsSeized
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: warning}
            exp_annotations:
              summary: Sessions keep being taken from a node that does not yield them
              description: Their clients may get QoS 1 messages twice. Look for a node that is overloaded or cut off.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_sessions_seized_total{job="weir",instance="a"}', values: 0x17 500x12}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterSessionsSeized, exp_alerts: []}]
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_differing_settings{job="weir",instance="a",node="b"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirClusterSettingsDiffer
        exp_alerts:
          - exp_labels: {job: weir, instance: a, node: b, severity: warning}
            exp_annotations:
              summary: Two nodes have different settings or files
              description: Clients are treated differently on each. weir ctl cluster status names the parts.
  - interval: 1m
    input_series:
      - {series: 'weir_cluster_differing_settings{job="weir",instance="a",node="b"}', values: 0x14 1x15}
    alert_rule_test: [{eval_time: 20m, alertname: WeirClusterSettingsDiffer, exp_alerts: []}]
