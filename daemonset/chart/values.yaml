# Made by `make generate` from fencing/install. Do not edit.
# The image that you built and pushed.
image: "node-fencing:0.1.0"
# Always makes a restart depend on the registry.
imagePullPolicy: "IfNotPresent"
# Each is {name: SECRET}.
imagePullSecrets: []
# text or json.
logFormat: "text"
# Add the FencingPolicy that only reports.
dryRunPolicy: true

controller:
  # One leads. Each needs a node of its own.
  replicas: 2
  # A limit can stop the controller when it is needed most.
  resources: {"requests": {"cpu": "50m", "memory": "192Mi"}}
  # Whoever has root on these nodes can read the devices' logins.
  nodeSelector: {"kubernetes.io/os": "linux"}
  # Never tolerate every taint: a fenced replica would not be replaced.
  extraTolerations: []
  # More flags for `fencing controller`.
  extraArgs: []
  # More environment, such as a cloud's region.
  extraEnv: []
  # For a cloud's workload identity.
  serviceAccountAnnotations: {}

agent:
  # Without it there is no fast detection and no fence by watchdog.
  enabled: true
  # The watchdog device on each node.
  watchdog: "/dev/watchdog"
  # Set no limit: an agent that is starved resets its node.
  resources: {"requests": {"cpu": "10m", "memory": "48Mi"}}
  # The nodes that run it.
  nodeSelector: {"kubernetes.io/os": "linux"}

monitoring:
  # Add a PodMonitor, and the alerts as a PrometheusRule.
  prometheusOperator: false
  # Add the dashboard, as a ConfigMap for Grafana's sidecar.
  dashboard: false
  # The labels by which your Prometheus selects them.
  labels: {}
