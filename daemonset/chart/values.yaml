# Made by `make generate` from fencing/install. Do not edit.
# For a parent chart's condition. If false, only CRDs are left.
enabled: true
# The image that you built and pushed.
image: "node-fencing:0.2.0"
# Always makes a restart depend on the registry.
imagePullPolicy: "IfNotPresent"
# Each is {name: SECRET}.
imagePullSecrets: []
# text or json.
logFormat: "text"
# Add the FencingPolicy that only reports.
dryRunPolicy: true
# Let OpenShift pick the user ID, and admit the agent.
openshift: false
# More objects to install, exactly as written.
extraObjects: []

controller:
  # One leads. Each needs a node of its own.
  replicas: 2
  # A limit can stop the controller when it is needed most.
  resources: {"requests": {"cpu": "50m", "memory": "192Mi"}}
  # Whoever has root on these nodes can read the devices' logins.
  nodeSelector: {"kubernetes.io/os": "linux"}
  # Never tolerate every taint: a fenced replica would not be replaced.
  extraTolerations: []
  # For BMCs that only the nodes' own addresses can reach.
  hostNetwork: false
  # A lower one lets other pods push it out.
  priorityClassName: "system-cluster-critical"
  # For a cloud's workload identity.
  serviceAccountAnnotations: {}
  # More annotations for its pods.
  podAnnotations: {}
  # More labels for its pods. Ours cannot be replaced.
  podLabels: {}
  # Each kind of affinity given here replaces ours of that kind.
  affinity: {}
  # More flags for its command.
  extraArgs: []
  # More environment variables.
  extraEnv: []
  # More volumes for its pods.
  extraVolumes: []
  # Where its container mounts them.
  extraVolumeMounts: []

agent:
  # Without it there is no fast detection and no fence by watchdog.
  enabled: true
  # The watchdog device on each node.
  watchdog: "/dev/watchdog"
  # Set no limit: an agent that is starved resets its node.
  resources: {"requests": {"cpu": "10m", "memory": "48Mi"}}
  # The nodes that run it.
  nodeSelector: {"kubernetes.io/os": "linux"}
  # A lower one lets a kubelet evict it.
  priorityClassName: "system-node-critical"
  # More annotations for its pods.
  podAnnotations: {}
  # More labels for its pods. Ours cannot be replaced.
  podLabels: {}
  # Each kind of affinity given here replaces ours of that kind.
  affinity: {}
  # More flags for its command.
  extraArgs: []
  # More environment variables.
  extraEnv: []
  # More volumes for its pods.
  extraVolumes: []
  # Where its container mounts them.
  extraVolumeMounts: []

networkPolicy:
  # Allow the controller's traffic, and refuse other traffic to it.
  enabled: false

storageFence:
  # Grant the rights that a policy with storageFence needs.
  enabled: false

monitoring:
  # Add a PodMonitor, and the alerts as a PrometheusRule.
  prometheusOperator: false
  # Add the dashboard, as a ConfigMap for Grafana's sidecar.
  dashboard: false
  # The labels by which your Prometheus selects them.
  labels: {}
  # Where you publish the runbooks. Each alert's runbook_url is this, and #its-name.
  runbookUrl: "docs/runbooks.md"
