"""What a storage fence stores: its settings in a policy, a boot's addresses, and the blocks of a NodeFence."""

from typing import Annotated, Literal

from msgspec import field

from fencing.api.objects import Model
from fencing.api.schema import doc, object_name
from fencing.api.selectors import Selector

MAX_CLASSES = 8
BlockState = Literal["Blocking", "Lifting", "Lifted"]


class StorageFence(Model, frozen=True):
    classes: Annotated[
        tuple[Annotated[str, object_name("A NetworkFenceClass.")], ...],
        doc("The names of CSI-Addons NetworkFenceClasses.", minItems=1, maxItems=MAX_CLASSES),
    ]
    pod_selector: Annotated[
        Selector, doc("The pods whose owners accept that the old copy may run on, without its volumes. {} selects all.")
    ]


class StorageClients(Model, frozen=True):
    boot_id: Annotated[str, doc("The boot that uses these addresses.")] = field(name="bootID")
    cidrs: Annotated[
        dict[str, tuple[str, ...]], doc("By NetworkFenceClass, every address that was reported during that boot.")
    ] = {}
    node_addresses: Annotated[
        tuple[str, ...], doc("The Node's own latest addresses, of earlier boots too, which show up an outdated report.")
    ] = ()


class Block(Model, frozen=True):
    network_fence: Annotated[str, doc("The NetworkFence, stored before it is made.")]
    class_name: Annotated[str, doc("Its NetworkFenceClass.")]
    driver: Annotated[str, doc("The CSI driver of that class.")]
    cidrs: Annotated[tuple[str, ...], doc("The addresses that it cuts off.")]
    state: Annotated[BlockState, doc("Lifting is stored before it is asked for, and Lifted once it has succeeded.")]
    cluster_id: Annotated[str, doc("The storage cluster of that class, if it names one.")] = field(
        default="", name="clusterID"
    )
