-- Lets a member's own Autoscaler keep its count, if the server has Karmada's label for that.
function Retain(desired, observed)
  local labels = desired.metadata.labels or {}
  if labels["resourcetemplate.karmada.io/retain-replicas"] == "true" then
    desired.spec.replicas = observed.spec.replicas
  end
  return desired
end
