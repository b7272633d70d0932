# Teaches Argo CD the health of ModelServers and Autoscalers:
#   kubectl patch configmap argocd-cm --namespace argocd --patch-file health.yaml
data:
  resource.customizations.health.modelkeel.dev_ModelServer: &health |
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "the controller has not seen the latest change"}
    end
    local conditions = {}
    for _, condition in ipairs(obj.status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function because(status, condition)
      return {status = status, message = condition.reason .. ": " .. (condition.message or "")}
    end
    if conditions.Stalled ~= nil and conditions.Stalled.status == "True" then
      return because("Degraded", conditions.Stalled)
    end
    if conditions.Ready.reason == "CanaryPaused" then
      return because("Suspended", conditions.Ready)
    end
    return because(conditions.Ready.status == "True" and "Healthy" or "Progressing", conditions.Ready)
  resource.customizations.health.modelkeel.dev_Autoscaler: *health
