"""Whether and when a node may be disrupted: triggers, limits, the maintenance lock and our marks on the Node."""
