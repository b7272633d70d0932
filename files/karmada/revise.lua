-- Gives a member's copy its share of the replicas.
-- The chart puts the set listedNamespaces, from its value karmada.namespaces, above this script.
function ReviseReplica(server, replicas)
  local annotations = server.metadata.annotations or {}
  server.metadata.annotations = annotations

  server.spec.replicas = replicas
  -- An OverridePolicy or the member's Autoscaler may change spec.replicas later.
  -- By this annotation the hub controller can still tell whether the member has its latest share.
  annotations["modelkeel.dev/assigned-replicas"] = tostring(replicas)

  -- Karmada can deliver a new server before the hub controller has annotated it.
  -- A copy without the annotation would report a Secret that is on its way as missing.
  if listedNamespaces[server.metadata.namespace] and annotations["modelkeel.dev/hub-references"] == nil then
    annotations["modelkeel.dev/hub-references"] = '{"faults":[]}'
  end
  return server
end
