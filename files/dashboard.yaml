# The Grafana dashboard. The chart lays out its panels, three to a row, and writes it as JSON.
uid: modelkeel
title: Modelkeel
tags: [modelkeel]
schemaVersion: 39
refresh: 1m
time: {from: now-6h, to: now}
templating:
  list:
    - {name: datasource, label: Data source, type: datasource, query: prometheus}
    - name: namespace
      label: Namespace
      type: query
      datasource: {type: prometheus, uid: "${datasource}"}
      query: label_values(modelkeel_server_condition, namespace)
      refresh: 2
      multi: true
      includeAll: true
      allValue: .*
panels:
  - title: Servers
    description: By the reason of their condition Ready.
    queries:
      - expr: count by (reason) (modelkeel_server_condition{namespace=~"$namespace", condition="Ready"})
        legend: "{{reason}}"
  - title: Blockers
    description: What keeps servers from being ready. `kubectl modelkeel why` has the detail.
    queries:
      - expr: sum by (reason) (modelkeel_server_blockers{namespace=~"$namespace"})
        legend: "{{reason}}"
  - title: Replicas
    description: Of all servers together.
    queries:
      - expr: sum(modelkeel_server_desired_replicas{namespace=~"$namespace"})
        legend: wanted
      - expr: sum(modelkeel_server_ready_replicas{namespace=~"$namespace"})
        legend: ready

  - title: Requests
    description: For each second, at servers with a proxy.
    queries:
      - expr: sum by (status) (rate(modelkeel_agent_requests_total{job="modelkeel-agent", namespace=~"$namespace"}[$__rate_interval]))
        legend: "{{status}}"
  - title: Requests in flight
    description: Those that servers are answering, and those that wait at an activator.
    queries:
      - expr: sum by (namespace, server) (modelkeel_agent_requests_in_flight{job="modelkeel-agent", namespace=~"$namespace"})
        legend: "{{namespace}}/{{server}}"
      - expr: sum by (namespace, server) (modelkeel_activator_waiting_requests{job="modelkeel-agent", namespace=~"$namespace"})
        legend: "{{namespace}}/{{server}} waiting"
  - title: Request time
    description: The 95th percentiles of the time to the first byte, and to the last.
    unit: s
    queries:
      - expr: histogram_quantile(0.95, sum by (namespace, server, le) (rate(modelkeel_agent_time_to_first_byte_seconds_bucket{job="modelkeel-agent", namespace=~"$namespace"}[$__rate_interval])))
        legend: "{{namespace}}/{{server}} first byte"
      - expr: histogram_quantile(0.95, sum by (namespace, server, le) (rate(modelkeel_agent_request_duration_seconds_bucket{job="modelkeel-agent", namespace=~"$namespace"}[$__rate_interval])))
        legend: "{{namespace}}/{{server}} last byte"
  - title: Wait for a sleeping server
    description: The 95th percentile.
    unit: s
    queries:
      - expr: histogram_quantile(0.95, sum by (namespace, server, le) (rate(modelkeel_activator_wait_seconds_bucket{job="modelkeel-agent", namespace=~"$namespace"}[$__rate_interval])))
        legend: "{{namespace}}/{{server}}"
  - title: Canary weight
    description: The share of requests that each canary gets.
    unit: percent
    queries:
      - expr: max by (namespace, server) (modelkeel_server_canary_weight{namespace=~"$namespace"})
        legend: "{{namespace}}/{{server}}"
  - title: Errors, canary and stable
    description: The share of requests that did not get a whole, successful reply, as a canary's analysis counts them.
    unit: percentunit
    queries:
      - expr: >-
          sum by (namespace, server, role) (rate(modelkeel_agent_requests_total{job="modelkeel-agent", namespace=~"$namespace", status=~"4xx|5xx|error|broken|canceled"}[$__rate_interval])) /
          sum by (namespace, server, role) (rate(modelkeel_agent_requests_total{job="modelkeel-agent", namespace=~"$namespace"}[$__rate_interval]))
        legend: "{{namespace}}/{{server}} {{role}}"
  - title: Balancing
    description: Where the proxies have sent requests each second, and why.
    queries:
      - expr: sum by (destination, reason) (rate(modelkeel_agent_balanced_requests_total{job="modelkeel-agent", namespace=~"$namespace"}[$__rate_interval]))
        legend: "{{destination}} by {{reason}}"
  - title: Pods out of service
    description: Those that their agent holds back or has revoked.
    queries:
      - expr: sum by (namespace, server) (1 - modelkeel_agent_ready{job="modelkeel-agent", namespace=~"$namespace"})
        legend: "{{namespace}}/{{server}}"
  - title: Verdicts
    description: How often a model's verdict changed to this.
    queries:
      - expr: sum by (verdict) (increase(modelkeel_agent_verdicts_total{job="modelkeel-agent", namespace=~"$namespace"}[$__rate_interval]))
        legend: "{{verdict}}"
  - title: Since the last good full check
    description: In the pod where that is longest ago.
    unit: s
    queries:
      - expr: time() - min by (namespace, server) (modelkeel_agent_last_verified_timestamp_seconds{job="modelkeel-agent", namespace=~"$namespace"})
        legend: "{{namespace}}/{{server}}"

  - title: Hashing speed
    description: For each core, while it hashes. Slow storage shows here.
    unit: Bps
    queries:
      - expr: >-
          sum by (namespace, server) (rate(modelkeel_agent_hashed_bytes_total{job="modelkeel-agent", namespace=~"$namespace"}[15m])) /
          sum by (namespace, server) (rate(modelkeel_agent_hashing_seconds_total{job="modelkeel-agent", namespace=~"$namespace"}[15m]))
        legend: "{{namespace}}/{{server}}"
  - title: Autoscaled replicas
    description: The count that each Autoscaler last decided.
    queries:
      - expr: max by (namespace, autoscaler) (modelkeel_autoscaler_desired_replicas{namespace=~"$namespace"})
        legend: "{{namespace}}/{{autoscaler}}"
  - title: Failures of scaling policies
    description: Rounds in which the policy failed, whether or not a fallback answered.
    queries:
      - expr: sum by (namespace, autoscaler, policy) (increase(modelkeel_autoscaler_policy_failures_total{namespace=~"$namespace"}[$__rate_interval]))
        legend: "{{namespace}}/{{autoscaler}} {{policy}}"

  - title: Reconciles
    description: For each second. Without a change, servers have none.
    queries:
      - expr: sum by (controller, result) (rate(controller_runtime_reconcile_total{job="modelkeel-controller"}[$__rate_interval]))
        legend: "{{controller}} {{result}}"
  - title: Reconcile time
    description: The 99th percentile.
    unit: s
    queries:
      - expr: histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{job="modelkeel-controller"}[$__rate_interval])))
        legend: "{{controller}}"
  - title: The controller's memory
    description: Resident, for each of its pods.
    unit: bytes
    queries:
      - expr: process_resident_memory_bytes{job="modelkeel-controller"}
        legend: "{{pod}}"

# A row of its own, which only a release with routers has.
routerPanels:
  - title: Requests
    description: For each second, by how they ended.
    queries:
      - expr: sum by (router, model, status) (rate(modelkeel_router_requests_total{job="modelkeel-router"}[$__rate_interval]))
        legend: "{{router}} {{model}} {{status}}"
      - expr: sum by (router, code) (rate(modelkeel_router_refused_total{job="modelkeel-router"}[$__rate_interval]))
        legend: "{{router}} refused: {{code}}"
  - title: Tokens
    description: For each second, as the replies report them.
    queries:
      - expr: sum by (caller, model, type) (rate(modelkeel_router_tokens_total{job="modelkeel-router"}[$__rate_interval]))
        legend: "{{caller}} {{model}} {{type}}"
  - title: Ignored names
    description: Names that a server claims and does not get. The router's log has them.
    queries:
      - expr: max by (namespace, server, reason) (modelkeel_router_ignored_names{job="modelkeel-router"})
        legend: "{{namespace}}/{{server}} {{reason}}"
