# Prometheus alert rules. They expect the gateway to be scraped by a job named crowfly.
groups:
  - name: crowfly
    rules:
      - alert: CrowflyGatewayDown
        expr: up{job="crowfly"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The gateway does not answer. See journalctl -u crowfly-gateway."
      - alert: CrowflyNotReady
        expr: crowfly_gateway_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The gateway is not ready. /_crowfly/ready says why."
      - alert: CrowflyReadOnly
        expr: crowfly_gateway_read_only == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Nothing can be stored. See crowfly admin status."
      - alert: CrowflyCatalogDamaged
        expr: crowfly_catalog_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: "The catalog is damaged. crowfly admin status gives the remedy."
      - alert: CrowflyUnhealthy
        expr: crowfly_health_ok == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The cluster has needed attention for an hour. See crowfly admin status."
      - alert: CrowflyObjectsLost
        expr: crowfly_repair_unreadable_blobs > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Some objects cannot be read. crowfly admin lost names them."
      - alert: CrowflyErrors
        expr: |
          sum by (instance) (rate(crowfly_gateway_requests_total{status=~"500|503|507", operation!="Ready"}[5m]))
            / sum by (instance) (rate(crowfly_gateway_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of requests fail. The gateway's log has each cause."
      - alert: CrowflySlowLookups
        expr: |
          histogram_quantile(0.99,
            sum by (instance, le) (rate(crowfly_gateway_request_seconds_bucket{operation=~"HeadObject|Renew"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Lookups take over a second. Check the catalog's disk, and the gateway's CPU."
      - alert: CrowflyDeviceDown
        expr: crowfly_device_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Device {{ $labels.device }} in {{ $labels.jbof }} is down."
      - alert: CrowflyDeviceUnwell
        expr: crowfly_device_slow == 1 or crowfly_device_failing_writes == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Device {{ $labels.device }} in {{ $labels.jbof }} is slow, or fails writes. If it goes on, drain it."
      - alert: CrowflyDeviceLostWrites
        expr: crowfly_device_unverified == 1
        labels: {severity: warning}
        annotations:
          summary: "Device {{ $labels.device }} in {{ $labels.jbof }} may have lost writes. Check its target's disk and Flush."
      - alert: CrowflyFlushAtRisk
        expr: crowfly_device_may_drop_flush == 1
        labels: {severity: warning}
        annotations:
          summary: "The target of device {{ $labels.device }} in {{ $labels.jbof }} may drop Flush. See crowfly admin status."
      - alert: CrowflyDeviceWorn
        expr: crowfly_device_worn_ratio >= 0.9
        labels: {severity: warning}
        annotations:
          summary: "Device {{ $labels.device }} in {{ $labels.jbof }} has used 90% of its endurance."
      - alert: CrowflyMediaErrors
        expr: increase(crowfly_device_media_errors_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Device {{ $labels.device }} in {{ $labels.jbof }} has new media errors."
      - alert: CrowflyPoolFull
        expr: crowfly_pool_full == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The pool {{ $labels.pool }} refuses writes. Delete objects, or add devices."
      - alert: CrowflyNearlyFull
        expr: (crowfly_pool_writable_bytes + crowfly_pool_cached_bytes) / crowfly_pool_usable_bytes < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} is over 90% full. Delete objects, or add devices."
      - alert: CrowflyNoRoomToRebuild
        expr: crowfly_pool_rebuild_shortfall_bytes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} has no room to rebuild a lost drive or JBOF. Delete objects, or add devices."
      - alert: CrowflyQuarantine
        expr: |
          crowfly_gateway_quarantined_bytes > 0
            and on (instance) sum by (instance) (increase(crowfly_gateway_quarantine_released_bytes_total[30m])) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Space stays in quarantine. crowfly admin quarantine says why."
      - alert: CrowflyRepairHeldUp
        expr: crowfly_repair_held_up == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Repair cannot go on. See crowfly admin status."
      - alert: CrowflyDamage
        expr: increase(crowfly_repair_damaged_shards_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Shards failed their checksums. The gateway's log names the device."
      - alert: CrowflySnapshotsFail
        expr: crowfly_snapshot_failing == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The catalog cannot be snapshotted, so a restore may not be possible."
      - alert: CrowflyJournalFails
        expr: crowfly_journal_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The journal cannot be written, so every change is refused. Bring devices back."
      - alert: CrowflyCertificateExpires
        expr: crowfly_gateway_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The gateway's certificate expires within two weeks."
      - alert: CrowflyMountErrors
        expr: increase(crowfly_sidecar_mount_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Programs got I/O errors from a sidecar's mount. Its log has each cause."
      - alert: CrowflySidecarFallsBack
        expr: increase(crowfly_sidecar_s3_fallbacks_total{reason="fault"}[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A sidecar's transfers keep going through the gateway. Run crowfly admin doctor on its node."
