crds:
  keep: false
log: {level: debug, format: text}
resources: {requests: null, limits: null}
autoscaler:
  enabled: false
addons: {pdb: null, networkpolicy: null, httproute: null, inferencepool: null, podmonitor: null}
