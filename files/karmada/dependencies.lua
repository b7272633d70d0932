-- Lists the ConfigMaps, Secrets and ServiceAccount that a server names. With propagateDeps, Karmada copies them to its members.
-- Karmada's own kube.getPodDependencies would add claims and imports, which belong to each member.
function GetDependencies(server)
  local dependencies = {}
  local skip = {["ServiceAccount/default"] = true}
  for _, import in ipairs(server.spec.imports or {}) do
    skip[import.kind .. "/" .. import.name] = true
  end

  local function add(kind, name)
    if name ~= nil and name ~= "" and not skip[kind .. "/" .. name] then
      skip[kind .. "/" .. name] = true
      table.insert(dependencies, {apiVersion = "v1", kind = kind, namespace = server.metadata.namespace, name = name})
    end
  end

  local function addReference(kind, reference)
    add(kind, reference and reference.name)
  end

  local function addVolume(volume)
    addReference("ConfigMap", volume.configMap)
    for _, source in ipairs((volume.projected or {}).sources or {}) do
      addReference("ConfigMap", source.configMap)
      addReference("Secret", source.secret)
    end
    -- Each type of volume names its Secret in one of these ways.
    for _, source in pairs(volume) do
      if type(source) == "table" then
        add("Secret", source.secretName)
        addReference("Secret", source.secretRef)
        addReference("Secret", source.nodePublishSecretRef)
      end
    end
  end

  local function addEnvironment(container)
    for _, source in ipairs(container.envFrom or {}) do
      addReference("ConfigMap", source.configMapRef)
      addReference("Secret", source.secretRef)
    end
    for _, variable in ipairs(container.env or {}) do
      local source = variable.valueFrom or {}
      addReference("ConfigMap", source.configMapKeyRef)
      addReference("Secret", source.secretKeyRef)
    end
  end

  local pod = server.spec.template.spec
  for _, volume in ipairs(pod.volumes or {}) do
    addVolume(volume)
  end
  for _, containers in ipairs({pod.initContainers or {}, pod.containers}) do
    for _, container in ipairs(containers) do
      addEnvironment(container)
    end
  end
  for _, placement in ipairs(server.spec.placements or {}) do
    addEnvironment(placement)
  end
  for _, secret in ipairs(pod.imagePullSecrets or {}) do
    addReference("Secret", secret)
  end
  for _, model in ipairs(server.spec.models or {}) do
    local source = model.source or {}
    add("Secret", source.secretName)
    addReference("ConfigMap", (source.signatureFrom or {}).configMapKeyRef)
  end
  for _, check in ipairs(((server.spec.rollout or {}).canary or {}).checks or {}) do
    addReference("Secret", check.bearerTokenSecret)
  end
  add("ServiceAccount", pod.serviceAccountName ~= "" and pod.serviceAccountName or pod.serviceAccount)
  return dependencies
end
