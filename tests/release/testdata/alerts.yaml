rule_files: [../../../files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: all is well, with a standby, a server at zero and one that loads for 20 minutes
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="modelkeel", pod="a"}', values: 1x60}
      - {series: 'leader_election_master_status{name="modelkeel", pod="b"}', values: 0x60}
      - {series: 'controller_runtime_reconcile_errors_total{job="modelkeel-controller", controller="modelserver"}', values: 0x9 1x50}
      - {series: 'modelkeel_agent_model_verified{job="modelkeel-agent", server="llm"}', values: 1x60}
      - {series: 'modelkeel_agent_verdicts_total{job="modelkeel-agent", server="llm", verdict="tampered"}', values: 0x60}
      - {series: 'modelkeel_agent_verdicts_total{job="modelkeel-agent", server="llm", verdict="verified"}', values: 0x9 1x50}
      - {series: 'modelkeel_agent_certificate_expiry_timestamp_seconds{job="modelkeel-agent", server="llm"}', values: 1296000x60}
      - {series: 'modelkeel_server_condition{job="modelkeel-controller", server="idle", condition="Available", reason="ScaledToZero"}', values: 0x60}
      - {series: 'modelkeel_server_condition{job="modelkeel-controller", server="llm", condition="Available", reason="ModelVerifying"}', values: 0x20 stale}
      - {series: 'modelkeel_server_condition{job="modelkeel-controller", server="llm", condition="Stalled", reason="RolledOut"}', values: 0x60}
      - {series: 'modelkeel_autoscaler_degraded{job="modelkeel-controller", autoscaler="llm"}', values: 0x9 1x3 0x50}
      - {series: 'modelkeel_agent_requests_total{job="modelkeel-agent", server="llm", status="2xx"}', values: 0+60x60}
      - {series: 'modelkeel_agent_requests_total{job="modelkeel-agent", server="llm", status="4xx"}', values: 0+39x60}
      - {series: 'modelkeel_agent_requests_total{job="modelkeel-agent", server="llm", status="5xx"}', values: 0+1x60}
      - {series: 'modelkeel_agent_proxy_refused_total{job="modelkeel-agent", server="llm"}', values: 7x60}
      - {series: 'modelkeel_agent_gate_refused_connections_total{job="modelkeel-agent", server="llm"}', values: 0x60}
      - {series: 'modelkeel_autoscaler_ready{job="modelkeel-controller", autoscaler="llm"}', values: 1x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: all is wrong, in one of two pods, and for changing reasons
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="modelkeel", pod="b"}', values: 0x60}
      - {series: 'controller_runtime_reconcile_errors_total{job="modelkeel-controller", controller="modelserver"}', values: 0+1x60}
      - {series: 'modelkeel_agent_model_verified{job="modelkeel-agent", server="llm", pod="a"}', values: 1x60}
      - {series: 'modelkeel_agent_model_verified{job="modelkeel-agent", server="llm", pod="b"}', values: 0x60}
      - {series: 'modelkeel_agent_verdicts_total{job="modelkeel-agent", server="llm", verdict="tampered"}', values: 0x29 1x30}
      - {series: 'modelkeel_agent_certificate_expiry_timestamp_seconds{job="modelkeel-agent", server="llm"}', values: 1123200x60}
      - {series: 'modelkeel_server_condition{job="modelkeel-controller", server="llm", condition="Available", reason="Unschedulable"}', values: 0x20 stale}
      - {series: 'modelkeel_server_condition{job="modelkeel-controller", server="llm", condition="Available", reason="OutOfMemory"}', values: _x20 0x40}
      - {series: 'modelkeel_server_condition{job="modelkeel-controller", server="llm", condition="Stalled", reason="OutOfMemory"}', values: 1x60}
      - {series: 'modelkeel_autoscaler_degraded{job="modelkeel-controller", autoscaler="llm"}', values: 1x60}
      - {series: 'modelkeel_autoscaler_ready{job="modelkeel-controller", autoscaler="llm"}', values: 0x60}
      - {series: 'modelkeel_agent_requests_total{job="modelkeel-agent", server="llm", status="2xx"}', values: 0+92x60}
      - {series: 'modelkeel_agent_requests_total{job="modelkeel-agent", server="llm", status="5xx"}', values: 0+2x60}
      - {series: 'modelkeel_agent_requests_total{job="modelkeel-agent", server="llm", status="error"}', values: 0+2x60}
      - {series: 'modelkeel_agent_requests_total{job="modelkeel-agent", server="llm", status="broken"}', values: 0+2x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="ModelkeelControllerDown"}', value: 1}
          - {labels: '{alertname="ModelkeelReconcilesFailing"}', value: 1}
          - {labels: '{alertname="ModelkeelModelNotVerified"}', value: 1}
          - {labels: '{alertname="ModelkeelModelTampered"}', value: 1}
          - {labels: '{alertname="ModelkeelCertificateExpiring"}', value: 1}
          - {labels: '{alertname="ModelkeelServerUnavailable"}', value: 1}
          - {labels: '{alertname="ModelkeelServerStalled"}', value: 1}
          - {labels: '{alertname="ModelkeelRequestsFailing"}', value: 1}
          - {labels: '{alertname="ModelkeelAutoscalerDegraded"}', value: 1}
          - {labels: '{alertname="ModelkeelAutoscalerNotScaling"}', value: 1}

  - name: a pod is replaced between two scrapes of its agent
    interval: 1m
    input_series:
      - {series: 'modelkeel_server_last_replacement_timestamp_seconds{job="modelkeel-controller", server="llm"}', values: _x10 600x50}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="ModelkeelModelTampered"})', eval_time: 12m, exp_samples: [{labels: "{}", value: 1}]}
      - {expr: 'count(ALERTS{alertname="ModelkeelModelTampered"})', eval_time: 30m, exp_samples: []}

  - name: a proxy and a gate each refuse one client
    interval: 1m
    input_series:
      - {series: 'modelkeel_agent_proxy_refused_total{job="modelkeel-agent", server="proxied"}', values: 0x9 1x50}
      - {series: 'modelkeel_agent_gate_refused_connections_total{job="modelkeel-agent", server="proxied"}', values: 0x60}
      - {series: 'modelkeel_agent_gate_refused_connections_total{job="modelkeel-agent", server="gated"}', values: 0x9 1x50}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="ModelkeelConnectionsRefused", alertstate="firing"})', eval_time: 12m, exp_samples: [{labels: "{}", value: 2}]}
      - {expr: 'count(ALERTS{alertname="ModelkeelConnectionsRefused"})', eval_time: 30m, exp_samples: []}
