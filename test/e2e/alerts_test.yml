# For `promtool test rules`. The instance "well" must raise nothing, and "ill" every alert.
rule_files: [../../monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="well", job="crowfly"}', values: 1x90}
      - {series: 'up{instance="ill", job="crowfly"}', values: 0x90}
      - {series: 'crowfly_gateway_ready{instance="well"}', values: 1x90}
      - {series: 'crowfly_gateway_ready{instance="ill"}', values: 0x90}
      - {series: 'crowfly_gateway_read_only{instance="well"}', values: 0x90}
      - {series: 'crowfly_gateway_read_only{instance="ill"}', values: 1x90}
      - {series: 'crowfly_repair_unreadable_blobs{instance="well"}', values: 0x90}
      - {series: 'crowfly_repair_unreadable_blobs{instance="ill"}', values: 2x90}
      - {series: 'crowfly_gateway_requests_total{instance="well", status="200"}', values: 0+1000x90}
      - {series: 'crowfly_gateway_requests_total{instance="ill", status="200"}', values: 0+1000x90}
      - {series: 'crowfly_gateway_requests_total{instance="well", status="503"}', values: 0+1x90}
      - {series: 'crowfly_gateway_requests_total{instance="ill", status="503"}', values: 0+50x90}
      - {series: 'crowfly_gateway_request_seconds_bucket{instance="well", operation="Renew", le="1"}', values: 0+100x90}
      - {series: 'crowfly_gateway_request_seconds_bucket{instance="ill", operation="Renew", le="1"}', values: 0+90x90}
      - {series: 'crowfly_gateway_request_seconds_bucket{instance="well", operation="Renew", le="10"}', values: 0+100x90}
      - {series: 'crowfly_gateway_request_seconds_bucket{instance="ill", operation="Renew", le="10"}', values: 0+100x90}
      - {series: 'crowfly_gateway_request_seconds_bucket{instance="well", operation="Renew", le="+Inf"}', values: 0+100x90}
      - {series: 'crowfly_gateway_request_seconds_bucket{instance="ill", operation="Renew", le="+Inf"}', values: 0+100x90}
      - {series: 'crowfly_device_up{instance="well"}', values: 1x90}
      - {series: 'crowfly_device_up{instance="ill"}', values: 0x90}
      - {series: 'crowfly_device_slow{instance="well"}', values: 0x90}
      - {series: 'crowfly_device_slow{instance="ill"}', values: 0x90}
      - {series: 'crowfly_device_failing_writes{instance="well"}', values: 0x90}
      - {series: 'crowfly_device_failing_writes{instance="ill"}', values: 1x90}
      - {series: 'crowfly_device_worn_ratio{instance="well"}', values: 0.5x90}
      - {series: 'crowfly_device_worn_ratio{instance="ill"}', values: 0.9x90}
      - {series: 'crowfly_device_media_errors_total{instance="well"}', values: 3x90}
      - {series: 'crowfly_device_media_errors_total{instance="ill"}', values: 3+1x90}
      - {series: 'crowfly_catalog_damaged{instance="well"}', values: 0x90}
      - {series: 'crowfly_catalog_damaged{instance="ill"}', values: 1x90}
      - {series: 'crowfly_health_ok{instance="well"}', values: 1x90}
      - {series: 'crowfly_health_ok{instance="ill"}', values: 0x90}
      - {series: 'crowfly_device_unverified{instance="well"}', values: 0x90}
      - {series: 'crowfly_device_unverified{instance="ill"}', values: 1x90}
      - {series: 'crowfly_device_may_drop_flush{instance="well"}', values: 0x90}
      - {series: 'crowfly_device_may_drop_flush{instance="ill"}', values: 1x90}
      - {series: 'crowfly_pool_full{instance="well"}', values: 0x90}
      - {series: 'crowfly_pool_full{instance="ill"}', values: 1x90}
      - {series: 'crowfly_pool_usable_bytes{instance="well"}', values: 100x90}
      - {series: 'crowfly_pool_usable_bytes{instance="ill"}', values: 100x90}
      - {series: 'crowfly_pool_writable_bytes{instance="well"}', values: 20x90}
      - {series: 'crowfly_pool_writable_bytes{instance="ill"}', values: 5x90}
      - {series: 'crowfly_pool_rebuild_shortfall_bytes{instance="well"}', values: 0x90}
      - {series: 'crowfly_pool_rebuild_shortfall_bytes{instance="ill"}', values: 9x90}
      - {series: 'crowfly_gateway_quarantined_bytes{instance="well"}', values: 9x90}
      - {series: 'crowfly_gateway_quarantined_bytes{instance="ill"}', values: 9x90}
      - {series: 'crowfly_gateway_quarantine_released_bytes_total{instance="well", by="fence"}', values: 0+9x90}
      - {series: 'crowfly_gateway_quarantine_released_bytes_total{instance="ill", by="fence"}', values: 0x90}
      - {series: 'crowfly_repair_held_up{instance="well"}', values: 0x90}
      - {series: 'crowfly_repair_held_up{instance="ill"}', values: 1x90}
      - {series: 'crowfly_repair_damaged_shards_total{instance="well"}', values: 1x90}
      - {series: 'crowfly_repair_damaged_shards_total{instance="ill"}', values: 0+1x90}
      - {series: 'crowfly_snapshot_failing{instance="well"}', values: 0x90}
      - {series: 'crowfly_snapshot_failing{instance="ill"}', values: 1x90}
      - {series: 'crowfly_journal_failing{instance="well"}', values: 0x90}
      - {series: 'crowfly_journal_failing{instance="ill"}', values: 1x90}
      - {series: 'crowfly_gateway_certificate_expiry_timestamp_seconds{instance="well"}', values: 9000000x90}
      - {series: 'crowfly_gateway_certificate_expiry_timestamp_seconds{instance="ill"}', values: 90000x90}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples: [{labels: '{instance="ill"}', value: 23}]
