"""What we know about particular ClusterLabs fence agents, by their names without `fence_`."""

from collections.abc import Mapping

# One program under several names, which runs ipmitool.
IPMI = frozenset({"ipmilan", "ipmilanplus", "idrac", "ilo3", "ilo4", "ilo5", "imm"})
# Agents for a BMC with one machine behind it.
ONE_MACHINE = IPMI | {"redfish", "amt", "amt_ws", "alom", "drac", "rsa", "rsb", "ilo", "ilo2", "ilo_mp"}
ONE_MACHINE |= {"ilo_ssh", "ilo3_ssh", "ilo4_ssh", "ilo5_ssh"}

# These say "off" of a machine that is suspended, saved or hibernated, or that they cannot find.
OFF_MAY_RESUME = frozenset(
    {"virsh", "virt", "xvm", "pve", "rhevm", "vbox", "xenapi", "skalar", "lpar", "amt", "aws", "azure_arm"}
    | {"vmware", "vmware_rest", "vmware_soap", "vmware_vcloud"}
)
# With `verbose`, such an agent may log the state that the device gave. This one means that nothing can resume.
REALLY_OFF = {"vmware_rest": "'power_state': 'POWERED_OFF'"}
# The built-in drivers that reach the same machines, and can tell.
BETTER = {
    "virsh": "ssh:// with the preset libvirt",
    "pve": "ssh:// with the preset proxmox",
    "aws": "aws://",
    "azure_arm": "azure://",
}
SWITCH_NOTHING = frozenset({"dummy"})
# These run ipmitool or snmpset, which repeat a UDP packet that has no answer.
OVER_UDP = IPMI | {
    "apc_snmp",
    "tripplite_snmp",
    "eaton_snmp",
    "emerson",
    "ibmblade",
    "intelmodular",
    "ipdu",
    "lindypdu",
}

_OLD_NAMES = {"ipaddr": "ip", "hostname": "ip", "port": "plug", "module_name": "plug", "udpport": "ipport"}


def current_names(options: Mapping[str, str]) -> dict[str, str]:
    """The options in lower case, under the names that agents use today. As in an agent, the last of two wins."""
    plain = ((name.lower().replace("-", "_"), value.strip()) for name, value in options.items())
    return {_OLD_NAMES.get(name, name): value for name, value in plain}
