-- Gives a member's copy its share of the replicas.
function ReviseReplica(server, replicas)
  server.spec.replicas = replicas
  -- An OverridePolicy or the member's Autoscaler may change spec.replicas later.
  -- By this annotation the hub controller can still tell whether the member has its latest share.
  server.metadata.annotations = server.metadata.annotations or {}
  server.metadata.annotations["modelkeel.dev/assigned-replicas"] = tostring(replicas)
  return server
end
