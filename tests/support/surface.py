"""Lists what a program can rely on, one fact in each line. To record a release, in its checkout:

    python -m tests.support.surface > tests/releases/surface-NUMBER.txt

A line `OWNER requires NAME` is something that the program must supply. Every other line is something that it may use.
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import json
import tomllib
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

import fencing
from fencing.api import keys
from fencing.api.crds import crds
from fencing.cli.main import COMMANDS, build_parser
from fencing_drivers.switch import Switch
from fencing_simulator.lab import Lab
from fencing_simulator.lab.processes import free_port
from tests.support.fences import ask, wait_phase
from tests.support.wait import wait_for
from tools.parsers import arguments, subcommands

REQUIRES = " requires "
MODULES = (
    "fencing_drivers",
    "fencing_drivers.switch",
    "fencing_drivers.conformance",
    "fencing_simulator",
    "fencing_simulator.lab",
    "fencing_simulator.pytest_plugin",
)
ROOT = Path(fencing.__file__).parent.parent


def surface(lab):
    """It runs a fence in the lab, since attributes and metrics show only on what is running."""
    port = free_port()
    lab.add_policy()
    machine = lab.add_machine("a", agent=True, agent_flags=[f"--metrics-address=127.0.0.1:{port}"])
    lab.add_machine("b")
    controller = lab.start_controller()
    ask(lab, "b")
    wait_phase(lab, "b", "Recovered")
    agents_metrics = wait_for(lambda: metrics_after_a_request(port), "the agent to have asked the API server")
    running = {
        "fencing_drivers.switch.Switch": Switch(machine.bmc.address("ipmi"), {}, machine.bmc.secret("ipmi")),
        "fencing_simulator.BmcSimulator": lab.bmcs,
        "fencing_simulator.Machine": machine.bmc,
        "fencing_simulator.lab.ControlPlane": lab.plane,
        "fencing_simulator.lab.Lab": lab,
        "fencing_simulator.lab.Machine": machine,
        "fencing_simulator.lab.Proxy": controller.proxy,
        "Lab.start_controller()": controller,
        "Lab.client": lab.client,
        "Lab.network": lab.network,
        "Lab.truth": lab.truth,
        "Machine.agent": machine.agent,
    }
    return {
        *(f"program {name}" for name in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]),
        *command_facts(build_parser(COMMANDS)),
        *(fact for crd in crds() for fact in resource_facts(crd["spec"])),
        *(f"{entry.sort} {entry.name}" for entry in keys.CATALOG),
        *chart_facts(yaml.safe_load((ROOT / "daemonset/chart/values.yaml").read_text()), "chart "),
        *metric_facts(controller.metrics() + agents_metrics),
        *(fact for name in MODULES for fact in module_facts(importlib.import_module(name))),
        *(fact for name, instance in running.items() for fact in member_facts(name, instance)),
        *json_facts(json.loads(lab.plane.kubeconfig.read_text()), "kubeconfig "),
    }


def metrics_after_a_request(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}/metrics") as reply:
        text = reply.read().decode()
        return "outcome=" in text and text


def broken(released, present):
    """What a program that was written against `released` would miss, or would now have to supply."""
    gone = [f"gone: {fact}" for fact in released - present if REQUIRES not in fact]
    demands = [fact for fact in present - released if REQUIRES in fact and fact.partition(REQUIRES)[0] in released]
    return sorted(gone + [f"new: {fact}" for fact in demands])


def command_facts(parser):
    yield parser.prog
    positionals = [action for action in arguments(parser) if not action.option_strings]
    for action in arguments(parser):
        for name in action.option_strings or [f"argument {positionals.index(action) + 1}"]:
            yield f"{parser.prog} {name}" + " (with no value)" * (action.nargs == 0)
            yield from (f"{parser.prog} {name} {choice}" for choice in action.choices or ())
            if action.default and action.nargs != 0:
                yield f"{parser.prog} {name} = {action.default}"
            if action.required and action.nargs not in ("*", "..."):
                yield f"{parser.prog}{REQUIRES}{name}"
    for command in subcommands(parser).values():
        yield from command_facts(command)


def resource_facts(spec):
    for version in spec["versions"]:
        kind = f"{spec['group']}/{version['name']} {spec['names']['kind']}"
        yield f"{kind} has the scope {spec['scope']}"
        for name in (spec["names"]["plural"], *spec["names"].get("shortNames", ())):
            yield f"{kind} is called {name}"
        yield from field_facts(version["schema"]["openAPIV3Schema"], f"{version['name']} {spec['names']['kind']}")


def field_facts(schema, path):
    yield path
    yield f"{path}: {schema.get('type', 'any')}"
    yield from (f"{path} may be {value!r}" for value in schema.get("enum", ()))
    yield from (f"{path}{REQUIRES}{name}" for name in schema.get("required", ()))
    if "default" in schema and not (schema["default"] and isinstance(schema["default"], dict)):
        yield f"{path} = {json.dumps(schema['default'])}"
    elif "default" in schema:
        yield from (f"{path} = {{{name}: {json.dumps(value)}}}" for name, value in schema["default"].items())
    for name, field in schema.get("properties", {}).items():
        yield from field_facts(field, f"{path}.{name}")
    if "items" in schema:
        yield from field_facts(schema["items"], f"{path}[]")


def chart_facts(values, path):
    for name, value in values.items():
        yield path + name
        if isinstance(value, dict):
            yield from chart_facts(value, f"{path}{name}.")
        elif name != "image":  # It holds the version.
            yield f"{path}{name} = {json.dumps(value)}"


def metric_facts(text):
    for family in text_string_to_metric_families(text):
        if family.name.startswith("fencing_") and not family.name.endswith("_created"):
            yield f"{family.type} {family.name}"
            for sample in family.samples:
                yield from (f"{family.type} {family.name} by {label}" for label in sample.labels)
                if family.type == "gauge":
                    yield from (f"gauge {family.name} by {label}={value}" for label, value in sample.labels.items())


def json_facts(value, path):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from json_facts(inner, f"{path}.{name}")
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from json_facts(inner, f"{path}[{index}]")
    else:
        varies = path.endswith(("server", "token", "-data"))
        yield path if varies else f"{path} = {value}"


def module_facts(module):
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        if not name.startswith("_"):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isclass(value):
                yield from class_facts(path, value)
            elif inspect.isfunction(value):
                yield from parameter_facts(path, value)


def class_facts(path, kind):
    bases = [base.__name__ for base in kind.__mro__[1:] if not base.__name__.startswith("_")]
    yield from (f"{path} is a {base}" for base in bases if base.endswith(("Error", "Exception", "tuple", "Enum")))
    yield from (f"{path}{REQUIRES}the method {name}" for name in getattr(kind, "__abstractmethods__", ()))
    if issubclass(kind, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value!r}" for member in kind)
        return
    if dataclasses.is_dataclass(kind):
        yield from (f"{path}.{field.name}" for field in dataclasses.fields(kind))
    if not getattr(kind, "_is_protocol", False):
        yield from parameter_facts(path, kind.__new__ if issubclass(kind, tuple) else kind.__init__)
    yield from member_facts(path, kind)


def member_facts(path, owner):
    """Of a class or an instance. No property is read."""
    yield path
    inherited = {*dir(Exception), *dir(tuple)} if inspect.isclass(owner) else ()
    for name in dir(owner):
        if (not name.startswith("_") and name not in inherited) or name in ("__enter__", "__exit__"):
            yield f"{path}.{name}"
            member = inspect.getattr_static(owner if inspect.isclass(owner) else type(owner), name, None)
            # pytest supplies the arguments of a conformance test.
            if inspect.isfunction(member) and not name.startswith(("_", "test_")):
                yield from parameter_facts(f"{path}.{name}", member)


def parameter_facts(path, function):
    parameters = [each for name, each in inspect.signature(function).parameters.items() if name not in ("self", "_cls")]
    for position, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            if inspect.isfunction(function):
                yield f"{path}({'*' if each.kind is each.VAR_POSITIONAL else '**'})"
            continue
        yield f"{path}({each.name})"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{path}({each.name}) is argument {position}"
        if each.default is each.empty:
            yield f"{path}{REQUIRES}{each.name}"
        elif isinstance(each.default, str | int | float | tuple | enum.Enum | None):
            yield f"{path}({each.name}) = {each.default!r}"


if __name__ == "__main__":
    with Lab() as own_lab:
        print(*sorted(surface(own_lab)), sep="\n")
