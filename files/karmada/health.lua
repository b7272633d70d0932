-- A member's copy is healthy when its controller has seen its latest change and calls it Ready.
function InterpretHealth(server)
  local status = server.status or {}
  for _, condition in ipairs(status.conditions or {}) do
    if condition.type == "Ready" then
      return condition.status == "True" and status.observedGeneration == server.metadata.generation
    end
  end
  return false
end
