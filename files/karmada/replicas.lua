-- Tells Karmada's scheduler how many replicas a ModelServer has, and what one of them needs.
-- Karmada takes one set of needs, so a server with several placements is scheduled by its first that is no fallback.
local kube = require("kube")

local function serverContainer(spec)
  for _, container in ipairs(spec.template.spec.containers) do
    if spec.container == nil or spec.container == "" or container.name == spec.container then
      return container
    end
  end
  return {} -- The member will say that the spec is invalid.
end

local function hasResources(placement)
  for _, list in pairs(placement.resources or {}) do
    if next(list) ~= nil then
      return true
    end
  end
  return false
end

local function firstChoice(spec)
  for _, placement in ipairs(spec.placements or {}) do
    if placement.fallbackFor == nil then
      return placement
    end
  end
  return {}
end

function GetReplicas(server)
  local pod = server.spec.template.spec
  local placement = firstChoice(server.spec)
  for label, value in pairs(placement.nodeSelector or {}) do
    pod.nodeSelector = pod.nodeSelector or {}
    pod.nodeSelector[label] = value
  end
  for _, toleration in ipairs(placement.tolerations or {}) do
    pod.tolerations = pod.tolerations or {}
    table.insert(pod.tolerations, toleration)
  end
  if hasResources(placement) then
    serverContainer(server.spec).resources = placement.resources
  end
  -- Without a table of needs, Karmada would take a server of zero replicas for an object that has none to divide.
  return server.spec.replicas or 1, kube.accuratePodRequirements(server.spec.template) or {}
end
