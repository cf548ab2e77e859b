# Prometheus alert rules for Weir. WeirDown expects the scrape job to be named weir.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Weir does not answer scrapes
          description: Check the process and its log.
      - alert: WeirNotReady
        expr: weir_ready == 0 unless weir_cluster_draining == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Weir takes no clients
          description: It has been recovering, stopping or out of its cluster for five minutes.
      - alert: WeirLoopStuck
        expr: weir_loops_stuck > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An event loop does not answer
          description: Its clients are not served. Take a goroutine profile.
      - alert: WeirLoopLag
        expr: histogram_quantile(0.9, rate(weir_loop_lag_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Event loops are over 100 ms behind
          description: Weir is short of processor time.
      - alert: WeirSlowSync
        expr: histogram_quantile(0.99, rate(weir_wal_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Syncs of the log take over 250 ms
          description: Acknowledgements wait for the disk, or in a cluster for a majority.
      - alert: WeirBackpressure
        expr: weir_backpressure_stalled_connections > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Publishers are being held back
          description: Compare the pending log bytes with the mailbox backlog to see which is behind.
      - alert: WeirRefusingMessages
        expr: weir_store_refusing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Durable messages are being refused
          description: Free disk space, raise the limit, or purge the largest queues.
      - alert: WeirDiskLow
        expr: weir_disk_free_bytes < weir_store_min_free_bytes + clamp_max((weir_disk_free_bytes + weir_wal_bytes) / 4, 2^30)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk is close to store.min_free
          description: Durable messages will be refused there.
      - alert: WeirLogNearLimit
        expr: weir_wal_bytes > 0.7 * weir_store_room_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store has used over 70% of its room
          description: From 80%, publishes for the largest backlogs are refused. weir ctl sessions shows those.
      - alert: WeirBacklogGrowing
        expr: predict_linear(weir_wal_bytes[15m], 4 * 3600) > 0.8 * weir_store_room_bytes and deriv(weir_backlog_max_bytes[15m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: At this rate, publishes are refused within four hours
          description: A backlog is filling the store. weir ctl sessions shows the largest.
      - alert: WeirBacklogOld
        expr: weir_backlog_max_age_seconds > 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A message has waited for over a day
          description: weir ctl sessions --sort oldest shows for whom.
      - alert: WeirNamedSessionBehind
        expr: weir_session_backlog_age_seconds > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A session in metrics.sessions is over 15 minutes behind
          description: weir ctl why says what holds its messages back.
      - alert: WeirDamageFound
        expr: increase(weir_store_damage_found_total[1h]) > 0 or (weir_store_damage_found_total > 0 and time() - process_start_time_seconds < 3600)
        labels: {severity: critical}
        annotations:
          summary: Damage has been found in the store
          description: The log says what is lost. Check the disk, and run weir store verify.
      - alert: WeirLogDamaged
        expr: increase(weir_messages_dropped_total{reason="store_damaged"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Messages could not be read back from the log
          description: Check the disk, and run weir store verify.
      - alert: WeirDroppingMessages
        expr: rate(weir_messages_dropped_total{reason=~"session_max_.*|retained_max_.*|store_max_bytes|store_min_free|limits_max_queue_memory|limits_max_session_memory"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A limit is dropping messages
          description: The reason names the setting. weir ctl sessions shows the largest queues.
      - alert: WeirQueueMemoryNearLimit
        expr: weir_queue_memory_bytes > 0.6 * (weir_limits_max_queue_memory_bytes > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queues hold over 60% of limits.max_queue_memory
          description: From about three quarters, publishes for the largest backlogs are refused. The log names the largest.
      - alert: WeirSessionMemoryNearLimit
        expr: weir_session_memory_bytes > 0.6 * (weir_limits_max_session_memory_bytes > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sessions hold over 60% of limits.max_session_memory
          description: From three quarters, the largest sessions get no further subscriptions or wills. The log names the largest.
      - alert: WeirOfflineSessionsNearLimit
        expr: weir_sessions{state="offline"} > ignoring(state) 0.9 * (weir_session_max_offline > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Offline sessions are over 90% of session.max_offline
          description: At the limit empty ones end, and if none is empty new persistent sessions are refused.
      - alert: WeirRetainedMessagesNearLimit
        expr: weir_retained_messages > 0.9 * (weir_retained_max_messages > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Retained values are over 90% of retained.max_messages
          description: At the limit new topics are refused.
      - alert: WeirRetainedBytesNearLimit
        expr: weir_retained_bytes > 0.9 * (weir_retained_max_bytes > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Retained values are over 90% of retained.max_bytes
          description: At the limit new and larger values are refused.
      - alert: WeirConnectionsNearLimit
        expr: weir_connections > 0.9 * (weir_limits_max_connections > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Connections are over 90% of the limit
          description: Raise limits.max_connections or the descriptor limit.
      - alert: WeirRefusingConnections
        expr: rate(weir_connections_closed_total{reason=~"limits_max_connections|limits_max_handshakes|no_descriptors|limits_max_session_memory|session_max_offline|store_max_bytes|store_min_free"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Clients are being turned away
          description: The reason names the limit.
      - alert: WeirAuthenticationFailures
        expr: rate(weir_auth_attempts_total{result="failed"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over one authentication a second is failing
          description: The log has the users and addresses.
      - alert: WeirAuthenticationUnavailable
        expr: rate(weir_auth_attempts_total{result="unavailable"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Logins cannot be checked
          description: The log has the cause, under authentication_unavailable.
      - alert: WeirTokenKeysStale
        expr: rate(weir_auth_jwks_fetches_total{result="failed"}[5m]) > 0 unless ignoring (result) rate(weir_auth_jwks_fetches_total{result="ok"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The keys of tokens cannot be fetched
          description: New keys are not learnt, and revoked ones still work. The log has the cause.
      - alert: WeirCertificateExpiring
        expr: weir_tls_expiring > 0
        labels: {severity: warning}
        annotations:
          summary: A certificate or a revocation list expires soon
          description: Renew it and reload. The log names the file.
      - alert: WeirBridgeDown
        expr: weir_bridge_connected == 0 or increase(weir_bridge_failures_total[5m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A bridge is down, or keeps losing its connection
          description: Its queue is filling. weir ctl status has the cause.
      - alert: WeirBridgeHolding
        expr: weir_bridge_held_messages > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A bridge's remote refuses messages
          description: They are held and offered again. weir ctl status names a topic and the cause.
      - alert: WeirWebhookLagging
        expr: weir_webhook_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A webhook is more than a minute behind
          description: Its queue is filling. weir ctl webhook list has the cause.
      - alert: WeirWebhookRefused
        expr: weir_webhook_refused_messages > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A webhook has set messages aside
          description: weir ctl webhook refused lists them. Resend or purge them.
      - alert: WeirWebhookRemoved
        expr: weir_webhook_removed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A webhook has left the settings, and goes on queueing
          description: Put it back, or run weir ctl webhook delete.
      - alert: WeirReloadFailed
        expr: increase(weir_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A reload has failed
          description: The old settings and rules are still in force. The log has the cause.
      - alert: WeirClusterNoQuorum
        expr: weir_cluster_quorum == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A node has no leader or no majority
          description: It acknowledges nothing and takes no clients. weir ctl cluster status shows whom it hears.
      - alert: WeirClusterLeaderChanging
        expr: increase(weir_cluster_leader_changes_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing
          description: Acknowledgements pause each time. Look for a slow disk or a lossy network.
      - alert: WeirClusterNodeOut
        expr: weir_cluster_nodes_ready < weir_cluster_nodes and weir_cluster_quorum == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node of the cluster takes no clients
          description: It is down, drained or catching up. weir ctl cluster status names it.
      - alert: WeirClusterNodeLagging
        expr: weir_cluster_lag_bytes > 16 * 2^20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node is over 16 MiB behind the log
          description: Its clients get their messages late. Check its disk, processor and network.
      - alert: WeirClusterHeldBack
        expr: rate(weir_cluster_held_seconds_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits wait for a node that lags
          description: The slowest node sets the pace of all publishers. weir_cluster_lag_bytes names it.
      - alert: WeirClusterNodeFenced
        expr: increase(weir_cluster_fences_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A silent node has been taken for dead
          description: Its clients count as lost, and their wills have gone out. The log names it.
      - alert: WeirClusterNodeRejoined
        expr: increase(weir_cluster_rejoins_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A node has left the cluster and begun again
          description: It was cut off, fenced, too far behind or damaged. Its log has the cause.
      - alert: WeirClusterSessionsSeized
        expr: rate(weir_cluster_sessions_seized_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sessions keep being taken from a node that does not yield them
          description: Their clients may get QoS 1 messages twice. Look for a node that is overloaded or cut off.
      - alert: WeirClusterSettingsDiffer
        expr: weir_cluster_differing_settings > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Two nodes have different settings or files
          description: Clients are treated differently on each. weir ctl cluster status names the parts.
