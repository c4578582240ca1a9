"""The Grafana dashboard: a row of figures that should all be green, the nodes behind them, and the history."""

from fencing.install import names
from fencing.install.settings import Json

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_GRID = 24

# Title, query, and whether zero is the good value.
_STATS = (
    ("Leaders", "sum(fencing_leader) or vector(0)", False),
    ("Unhealthy nodes", "sum(max by (policy) (fencing_unhealthy_nodes))", True),
    ("Cannot be fenced", "max(fencing_unfenceable_nodes)", True),
    ("Failing devices", 'max(fencing_devices{state="failing"})', True),
    ("Paused nodes", "max(fencing_paused_nodes)", True),
    ("Storms", "sum(max by (policy) (fencing_storm))", True),
    ("Left off", "sum(max by (reason) (fencing_nodes_left_off))", True),
    ("Void proofs", "max(fencing_void_proofs)", True),
)
# Title, the heading and unit of the value, and a query whose labels are the other columns.
_TABLES = (
    (
        "Fenced in the last day",
        ("When", "dateTimeAsIso"),
        "1000 * max by (node, source) (fencing_node_fenced_timestamp_seconds)",
    ),
    ("Fences under way", ("For", "s"), "max by (node, phase) (fencing_node_phase_seconds)"),
    (
        "Nodes that need attention",
        None,
        " or ".join(
            f'label_replace(max by ({labels}) ({metric}), "trouble", "{trouble}", "", "")'
            for trouble, metric, labels in (
                ("void proof", "fencing_node_proof_void", "node"),
                ("held back", "fencing_node_held", "node, reason"),
                ("left off", "fencing_node_left_off", "node, reason"),
                ("cannot be fenced", "fencing_node_unfenceable", "node"),
                ("device fails", "fencing_node_device_failing", "node, device"),
                ("holds up a roll", "fencing_node_roll_stuck", "node, reason"),
            )
        ),
    ),
)
# Title, unit, and each query with its legend.
_GRAPHS = (
    ("Active fences", "short", {"max by (phase) (fencing_active_fences)": "{{phase}}"}),
    ("Longest time in a phase", "s", {"max by (phase) (fencing_oldest_fence_seconds)": "{{phase}}"}),
    (
        "Mean time to release, over an hour",
        "s",
        {"sum(rate(fencing_release_seconds_sum[1h])) / sum(rate(fencing_release_seconds_count[1h]))": "mean"},
    ),
    (
        "Nodes",
        "short",
        {
            "max by (policy) (fencing_nodes)": "{{policy}}",
            "max by (policy) (fencing_unhealthy_nodes)": "{{policy}}, unhealthy",
        },
    ),
    ("Nodes held back", "short", {"max by (reason) (fencing_held_nodes)": "{{reason}}"}),
    (
        "Oldest planned work",
        "s",
        {
            "max by (node) (fencing_node_drain_seconds)": "drain of {{node}}",
            "max by (node) (fencing_node_retirement_seconds)": "retirement of {{node}}",
        },
    ),
    ("Devices", "short", {"max by (state) (fencing_devices)": "{{state}}"}),
    (
        "Power operations",
        "ops",
        {
            "sum by (operation, result) (rate(fencing_power_operations_total[$__rate_interval]))": (
                "{{operation}}: {{result}}"
            )
        },
    ),
    ("API errors", "ops", {"sum by (code) (rate(fencing_api_errors_total[$__rate_interval]))": "{{code}}"}),
    (
        "Agents",
        "short",
        {
            "count(fencing_agent_armed)": "running",
            "sum(fencing_agent_armed)": "armed",
            "sum(fencing_agent_revoked)": "revoked",
        },
    ),
    (
        "Least proof left to an armed agent",
        "s",
        {"min(fencing_agent_proof_remaining_seconds and fencing_agent_armed == 1)": "proof"},
    ),
    (
        "Witness messages rejected",
        "ops",
        {
            "sum by (reason) (rate(fencing_agent_messages_rejected_total[$__rate_interval]))": "agents: {{reason}}",
            "sum by (reason) (rate(fencing_witness_messages_rejected_total[$__rate_interval]))": (
                "controller: {{reason}}"
            ),
        },
    ),
)


def dashboard() -> Json:
    panels = [_stat(place, *stat) for place, stat in enumerate(_STATS)]
    panels += [_table(place, *table) for place, table in enumerate(_TABLES)]
    panels += [_graph(place, *graph) for place, graph in enumerate(_GRAPHS)]
    source = {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"}
    return {
        "uid": names.APP,
        "title": "Node fencing",
        "tags": ["kubernetes", "fencing"],
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [source]},
        "panels": [{"id": number, **panel, "datasource": _SOURCE} for number, panel in enumerate(panels, 1)],
    }


def _stat(place: int, title: str, query: str, zero_is_good: bool) -> Json:
    at_zero, above = ("green", "red") if zero_is_good else ("red", "green")
    steps = [{"color": at_zero, "value": None}, {"color": above, "value": 1}]
    width = _GRID // len(_STATS)
    return {
        "type": "stat",
        "title": title,
        "gridPos": {"x": place * width, "y": 0, "w": width, "h": 4},
        "targets": [{"refId": "A", "expr": query, "instant": True}],
        "fieldConfig": {"defaults": {"thresholds": {"mode": "absolute", "steps": steps}}, "overrides": []},
    }


def _table(place: int, title: str, value: tuple[str, str] | None, query: str) -> Json:
    heading, unit = value or ("", "none")
    columns = {"excludeByName": {"Time": True, "Value": value is None}, "renameByName": {"Value": heading}}
    width = _GRID // len(_TABLES)
    return {
        "type": "table",
        "title": title,
        "gridPos": {"x": place * width, "y": 4, "w": width, "h": 8},
        "targets": [{"refId": "A", "expr": query, "instant": True, "format": "table"}],
        "transformations": [{"id": "organize", "options": columns}],
        "fieldConfig": {
            "defaults": {},
            "overrides": [
                {"matcher": {"id": "byType", "options": "number"}, "properties": [{"id": "unit", "value": unit}]}
            ],
        },
    }


def _graph(place: int, title: str, unit: str, queries: dict[str, str]) -> Json:
    row, column = divmod(place, 3)
    return {
        "type": "timeseries",
        "title": title,
        "gridPos": {"x": column * _GRID // 3, "y": 12 + row * 8, "w": _GRID // 3, "h": 8},
        "targets": [
            {"refId": chr(ord("A") + number), "expr": query, "legendFormat": legend}
            for number, (query, legend) in enumerate(queries.items())
        ],
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
    }
