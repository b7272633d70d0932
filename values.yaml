# The image holds both the controller and the agent, which runs in every pod
# that has signed models. Those pods must be able to pull it too.
image:
  repository: localhost/modelkeel
  # Default: the chart's appVersion.
  tag: ""
  # For the controller. The agent follows Kubernetes' default.
  pullPolicy: IfNotPresent

# Secrets for pulling the controller's image, as in a pod: [{name: registry}].
imagePullSecrets: []

# Controller pods. One leads; the others stand by.
replicas: 1

# The controller's resources.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
