# For `promtool test rules`.
rule_files: [../../../deploy/prometheus-alerts.yaml]
tests:
  - name: a standby raises nothing, and a lane without a leader does, also once its process is gone
    interval: 1m
    input_series:
      - {series: 'binsync_info{deployment="shop"}', values: 1x20}
      - {series: 'binsync_leader{deployment="shop", lane="well", instance="a"}', values: 1x20}
      - {series: 'binsync_leader{deployment="shop", lane="well", instance="b"}', values: 0x20}
      - {series: 'binsync_leader{deployment="shop", lane="waiting", instance="c"}', values: 0x20}
      - {series: 'binsync_leader{deployment="shop", lane="gone", instance="d"}', values: 1 1 stale}
    promql_expr_test:
      - expr: count by (alertname, lane) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="BinsyncLaneHasNoLeader", lane="waiting"}', value: 1}
          - {labels: '{alertname="BinsyncLaneHasNoLeader", lane="gone"}', value: 1}

  - name: a lag that grows raises a warning, and then the alarm before the binlog expires
    interval: 1m
    input_series:
      - {series: 'binsync_info{deployment="shop"}', values: 1x60}
      - {series: 'binsync_lag_seconds{deployment="shop", lane="cache"}', values: 0+60x60}
      - {series: 'binsync_binlog_headroom_seconds{deployment="shop", lane="cache"}', values: 3600-60x60}
      - {series: 'binsync_binlog_retention_seconds{deployment="shop", lane="cache"}', values: 3600x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="BinsyncLagging"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="BinsyncLagging"}', value: 1}
          - {labels: '{alertname="BinsyncBinlogExpiring"}', value: 1}

  - name: one wipe raises nothing, and one every five minutes does
    interval: 5m
    input_series:
      - {series: 'binsync_info{deployment="shop"}', values: 1x12}
      - {series: 'binsync_wipes_total{deployment="shop", lane="once"}', values: 0 1x11}
      - {series: 'binsync_wipes_total{deployment="shop", lane="often"}', values: 0+1x12}
    promql_expr_test:
      - expr: count by (alertname, lane) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples: [{labels: '{alertname="BinsyncRepeatedWipes", lane="often"}', value: 1}]
