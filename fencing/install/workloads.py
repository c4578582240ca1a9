"""The controller's Deployment and the agent's DaemonSet."""

from fencing.api import keys
from fencing.install import names
from fencing.install.names import manifest
from fencing.install.settings import Agent, Controller, Json, Settings
from fencing.install.templating import merged, only_if, unless

_NOBODY = 65532
_STATE = "/var/lib/node-fencing"
_ONE_AT_A_TIME = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}


def controller(namespace: str, settings: Settings) -> list[Json]:
    chosen, selector = settings.controller, {"matchLabels": names.labels("controller")}
    container = _container("controller", settings, f"--metrics-address=:{names.CONTROLLER_METRICS_PORT}")
    container |= {
        "ports": [{"name": "metrics", "containerPort": names.CONTROLLER_METRICS_PORT}],
        "startupProbe": _probe("/healthz", period=2, failures=150),
        "livenessProbe": _probe("/healthz", period=10, failures=6),
        "readinessProbe": _probe("/readyz", period=5, failures=3),
        "resources": chosen.resources,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    control_plane = keys.CONTROL_PLANE_LABELS[0]
    pod = {
        "serviceAccountName": names.CONTROLLER,
        **only_if(chosen.host_network, {"hostNetwork": True}),
        "affinity": {
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [
                    {"labelSelector": selector, "topologyKey": keys.HOSTNAME}
                ],
                "preferredDuringSchedulingIgnoredDuringExecution": [
                    {"weight": 50, "podAffinityTerm": {"labelSelector": selector, "topologyKey": keys.ZONE}}
                ],
            },
            # Root on its node can read its token, so it prefers control-plane nodes, which are trusted anyway.
            "nodeAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [
                    {"weight": 100, "preference": {"matchExpressions": [{"key": control_plane, "operator": "Exists"}]}}
                ]
            },
        },
        "tolerations": [
            {"key": control_plane, "operator": "Exists", "effect": "NoSchedule"},
            {"key": "CriticalAddonsOnly", "operator": "Exists"},
            # With both replicas on dead nodes nobody fences, and Kubernetes would wait 5 minutes to replace them.
            *(
                {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}
                for key in keys.NOT_READY_TAINTS
            ),
            *chosen.extra_tolerations,
        ],
        "securityContext": {
            "runAsNonRoot": True,
            # OpenShift gives each namespace its own range of IDs, and refuses any other.
            **unless(settings.openshift, {"runAsUser": _NOBODY, "runAsGroup": _NOBODY}),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}],
    }
    deployment = {
        "replicas": chosen.replicas,
        "selector": selector,
        # A third pod would find no node of its own in a cluster of two.
        "strategy": _ONE_AT_A_TIME,
        "template": _template("controller", names.CONTROLLER_METRICS_PORT, settings, chosen, pod),
    }
    budget = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector}
    return [
        manifest("apps/v1", "Deployment", names.CONTROLLER, namespace, spec=deployment),
        manifest("policy/v1", "PodDisruptionBudget", names.CONTROLLER, namespace, spec=budget),
    ]


def agent(namespace: str, settings: Settings) -> list[Json]:
    container = _container(
        "agent",
        settings,
        f"--listen=[$(NODE_IP)]:{names.WITNESS_PORT}",
        f"--metrics-address=[$(NODE_IP)]:{names.AGENT_METRICS_PORT}",
        "--watchdog",
        settings.agent.watchdog,
    )
    container["env"].append(_from_pod("NODE_IP", "status.hostIP"))
    # It has no liveness probe: a kill while the API server is away would reset the node.
    container |= {
        "ports": [
            {"name": "witness", "containerPort": names.WITNESS_PORT, "protocol": "UDP"},
            {"name": "metrics", "containerPort": names.AGENT_METRICS_PORT},
        ],
        "readinessProbe": _probe("/readyz", period=10, failures=3),
        "resources": settings.agent.resources,
        # Only a privileged container may open a watchdog. A hostPath for it would break nodes that have none.
        "securityContext": {"privileged": True, "runAsUser": 0, "readOnlyRootFilesystem": True},
        "volumeMounts": [{"name": "state", "mountPath": _STATE}],
    }
    pod = {
        "serviceAccountName": names.AGENT,
        "hostNetwork": True,
        # An eviction would invalidate its token, even in the middle of a fence.
        "tolerations": [{"operator": "Exists"}],
        # It must go on feeding the watchdog until the API server has recorded that it is stopping.
        "terminationGracePeriodSeconds": 300,
        "containers": [container],
        "volumes": [{"name": "state", "hostPath": {"path": _STATE, "type": "DirectoryOrCreate"}}],
    }
    daemon_set = {
        "selector": {"matchLabels": names.labels("agent")},
        # Two agents cannot share a watchdog, and a group needs most of its witnesses.
        "updateStrategy": _ONE_AT_A_TIME,
        "template": _template("agent", names.AGENT_METRICS_PORT, settings, settings.agent, pod),
    }
    return [manifest("apps/v1", "DaemonSet", names.AGENT, namespace, spec=daemon_set)]


def _container(command: str, settings: Settings, *flags: str) -> Json:
    identity = ["--node-name=$(NODE_NAME)", "--namespace=$(POD_NAMESPACE)"]
    return {
        "name": command,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "args": [command, *identity, *flags, "--log-format", settings.log_format],
        "env": [_from_pod("NODE_NAME", "spec.nodeName"), _from_pod("POD_NAMESPACE", "metadata.namespace")],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _template(component: str, metrics_port: int, settings: Settings, chosen: Controller | Agent, pod: Json) -> Json:
    """A pod template, with the settings that both pods have."""
    (container,) = pod["containers"]
    container["args"] += chosen.extra_args
    container["env"] += chosen.extra_env
    container["volumeMounts"] += chosen.extra_volume_mounts
    pod["volumes"] += chosen.extra_volumes
    if affinity := merged(pod.get("affinity", {}), chosen.affinity):
        pod["affinity"] = affinity
    common = {
        # `Default` is the node's own resolver. The cluster's DNS may have run on the node that has died.
        "dnsPolicy": "Default",
        "enableServiceLinks": False,
        "priorityClassName": chosen.priority_class_name,
        "nodeSelector": chosen.node_selector,
    }
    secrets = {"imagePullSecrets": settings.image_pull_secrets} if settings.image_pull_secrets else {}
    metadata = {
        "labels": merged(chosen.pod_labels, names.labels(component)),
        "annotations": merged({keys.SCRAPE: "true", keys.SCRAPE_PORT: str(metrics_port)}, chosen.pod_annotations),
    }
    return {"metadata": metadata, "spec": common | secrets | pod}


def _from_pod(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def _probe(path: str, period: int, failures: int) -> Json:
    request = {"path": path, "port": "metrics"}
    return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}
