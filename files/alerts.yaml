# A rule file for Prometheus. The chart wraps it in a PrometheusRule.
groups:
  - name: modelkeel
    rules:
      - alert: ModelkeelControllerDown
        expr: absent(leader_election_master_status{name="modelkeel"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No Modelkeel controller leads.
          description: Pods serve and are still revoked, but nothing rolls out or scales, and no change of signers arrives.

      - alert: ModelkeelReconcilesFailing
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="modelkeel-controller"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The Modelkeel controller keeps failing.
          description: Its log has the errors of the controller {{ $labels.controller }}.

      # From the agents, so that it works without the controller, and for a failure that revokes nothing.
      - alert: ModelkeelModelNotVerified
        expr: min by (namespace, server, model) (modelkeel_agent_model_verified{job="modelkeel-agent"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A model does not verify.
          description: "{{ $labels.model }} fails its check. See: kubectl modelkeel why {{ $labels.server }} -n {{ $labels.namespace }}"

      # It stays for a while, since a change that was undone at once is as much of an incident.
      - alert: ModelkeelModelTampered
        expr: >-
          sum by (namespace, server) (increase(modelkeel_agent_verdicts_total{job="modelkeel-agent", verdict="tampered"}[15m])) > 0 or
          time() - max by (namespace, server) (modelkeel_server_last_replacement_timestamp_seconds{job="modelkeel-controller"}) < 15 * 60
        labels: {severity: critical}
        annotations:
          summary: A model's files were changed.
          description: "A model of {{ $labels.namespace }}/{{ $labels.server }} differed from what was signed. The server's Events name the file."

      - alert: ModelkeelCertificateExpiring
        expr: min by (namespace, server, model) (modelkeel_agent_certificate_expiry_timestamp_seconds{job="modelkeel-agent"}) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: A model's signing certificate runs out within 14 days.
          description: "Sign {{ $labels.model }} anew, or {{ $labels.namespace }}/{{ $labels.server }} leaves its Service."

      - alert: ModelkeelServerUnavailable
        expr: max by (namespace, server) (modelkeel_server_condition{job="modelkeel-controller", condition="Available", reason!~"ScaledToZero|Suspended"}) == 0
        # As long as the default deadline of a rollout, since a large model takes its time to load.
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: A model server has no replica that serves.
          description: "See: kubectl modelkeel why {{ $labels.server }} -n {{ $labels.namespace }}"

      - alert: ModelkeelServerStalled
        expr: max by (namespace, server, reason) (modelkeel_server_condition{job="modelkeel-controller", condition="Stalled"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A model server cannot become ready by itself.
          description: "{{ $labels.reason }}. See: kubectl modelkeel why {{ $labels.server }} -n {{ $labels.namespace }}"

      # Replies of 4xx are left out, since any client can cause them.
      - alert: ModelkeelRequestsFailing
        expr: >-
          sum by (namespace, server) (rate(modelkeel_agent_requests_total{job="modelkeel-agent", status=~"5xx|error|broken"}[5m])) /
          sum by (namespace, server) (rate(modelkeel_agent_requests_total{job="modelkeel-agent"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A model server fails over 5% of its requests.
          description: "See the server's log, and: kubectl modelkeel why {{ $labels.server }} -n {{ $labels.namespace }}"

      - alert: ModelkeelConnectionsRefused
        expr: >-
          sum by (namespace, server) (increase(modelkeel_agent_proxy_refused_total{job="modelkeel-agent"}[10m])) > 0 or
          sum by (namespace, server) (increase(modelkeel_agent_gate_refused_connections_total{job="modelkeel-agent"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A model server's pod has refused clients at its limit of connections.
          description: "Give {{ $labels.namespace }}/{{ $labels.server }} more replicas, or raise the memory limit in spec.agent.resources."

      - alert: ModelkeelAutoscalerDegraded
        expr: max by (namespace, autoscaler) (modelkeel_autoscaler_degraded{job="modelkeel-controller"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A scaling policy fails.
          description: "Another may be standing in. See: kubectl describe autoscaler {{ $labels.autoscaler }} -n {{ $labels.namespace }}"

      - alert: ModelkeelAutoscalerNotScaling
        expr: max by (namespace, autoscaler) (modelkeel_autoscaler_ready{job="modelkeel-controller"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An Autoscaler leaves its count alone.
          description: "See: kubectl describe autoscaler {{ $labels.autoscaler }} -n {{ $labels.namespace }}"
