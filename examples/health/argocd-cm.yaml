# Health checks for Argo CD. docs/pipelines.md explains them. Add them to its settings:
#   kubectl -n argocd patch configmap argocd-cm --patch-file examples/health/argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.cluster.x-k8s.io_Cluster: |
    local spec, status, annotations = obj.spec or {}, obj.status or {}, obj.metadata.annotations or {}

    local function health(word, message)
      return {status = word, message = message or ""}
    end

    local function stale(part)
      return part.observedGeneration ~= nil and part.observedGeneration ~= obj.metadata.generation
    end

    local function asks_for_capstan()
      for _, variable in ipairs((spec.topology or {}).variables or {}) do
        if variable.name == "capstan" or variable.name == "clusterConfig" then
          local value = type(variable.value) == "table" and variable.value or {}
          local addons = type(value.addons) == "table" and value.addons or {}
          if addons.helmChartConfig or addons.charts or value.upgrade or value.maintenance then
            return true
          end
        end
      end
      return annotations["capstan/config"] ~= nil
    end

    -- A v1beta1 Cluster has two lists, and only the second says which generation a condition is about.
    local conditions = {}
    for _, list in ipairs({status.conditions or {}, (status.v1beta2 or {}).conditions or {}}) do
      for _, condition in ipairs(list) do
        conditions[condition.type] = condition
      end
    end

    if spec.paused or annotations["cluster.x-k8s.io/paused"] then
      return health("Suspended", "The Cluster is paused")
    end
    if stale(status) then
      return health("Progressing", "Waiting for Cluster API to see the last edit")
    end

    local nodes, addons = conditions.CapstanNodesUpToDate, conditions.CapstanAddonsReady
    local managed = nodes or addons or asks_for_capstan()
    if managed and (not nodes or not addons or stale(nodes) or stale(addons)) then
      return health("Progressing", "Waiting for Capstan to see the last edit")
    end
    if status.phase == "Failed" then
      return health("Degraded", status.failureMessage)
    end
    for _, case in ipairs({{"Failed", "Degraded"}, {"InProgress", "Progressing"}, {"Held", "Suspended"}}) do
      for _, condition in ipairs({nodes, addons}) do
        if condition.reason == case[1] then
          return health(case[2], condition.message)
        end
      end
    end

    for _, condition in ipairs({conditions.Available or conditions.Ready or {}, nodes, addons}) do
      if condition.status ~= "True" then
        return health("Progressing", condition.message or "Waiting for the Cluster to become available")
      end
    end
    return health("Healthy")

  resource.customizations.health.capstan.cluster.x-k8s.io_RolloutPolicy: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for Capstan to see the last edit"}
    end
    local words = {Settled = "Healthy", Paused = "Suspended", Halted = "Degraded", Invalid = "Degraded"}
    return {status = words[status.state or ""] or "Progressing", message = status.message or ""}
