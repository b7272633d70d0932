-- Reports a member's ModelServer to the hub controller. pkg/internal/karmada declares the result as Report.
-- The reports of all members share one ResourceBinding, so each has a budget: 100 of them must fit in one object.
local budget = 10000

-- Returns no less than the bytes that a value takes as JSON.
local function size(value)
  if type(value) == "table" then
    local sum = 2
    for key, item in pairs(value) do
      sum = sum + size(key) + size(item) + 2
    end
    return sum
  end
  local text = tostring(value)
  local sum, at = #text + 2, 0
  while true do
    at = string.find(text, '[%c"\\<>&\226]', at + 1) -- An escape takes up to six bytes.
    if at == nil then
      return sum
    end
    sum = sum + 5
  end
end

function ReflectStatus(server)
  local annotations = server.metadata.annotations or {}
  local status = server.status or {}
  local kept = {observedGeneration = status.observedGeneration, replicas = status.replicas, readyReplicas = status.readyReplicas}
  local report = {
    hubGeneration = tonumber(annotations["resourcetemplate.karmada.io/generation"] or ""),
    generation = server.metadata.generation,
    assignedReplicas = tonumber(annotations["modelkeel.dev/assigned-replicas"] or ""),
    desiredReplicas = server.spec.suspend and 0 or server.spec.replicas or 1,
    status = kept,
  }

  local function append(list, item)
    kept[list] = kept[list] or {}
    table.insert(kept[list], item)
  end

  -- Every condition is reported, but its message only if that fits.
  local messages = {}
  for _, c in ipairs(status.conditions or {}) do
    if c.type ~= "Reconciling" then
      append("conditions", {type = c.type, status = c.status, reason = c.reason})
      messages[c.type] = c.message
    end
  end

  local left = budget - size(report)
  local function spend(value)
    local cost = size(value) + 16 -- With its key.
    if cost > left then
      return false
    end
    left = left - cost
    return true
  end

  local function keepMessages(types)
    for _, c in ipairs(kept.conditions or {}) do
      if types[c.type] and spend(messages[c.type]) then
        c.message = messages[c.type]
      end
    end
  end

  local function keepItems(list, first, last)
    local items = status[list] or {}
    for i = first, math.min(last or #items, #items) do
      if spend(items[i]) then
        append(list, items[i])
      end
    end
  end

  -- What matters most comes first.
  keepMessages({Ready = true, ModelVerified = true})
  keepItems("blockers", 1, 1)
  keepItems("models", 1)
  keepMessages({Stalled = true, ReferencedDataReady = true, QuotaGranted = true})
  keepItems("blockers", 2)
  keepItems("warnings", 1)
  return report
end
