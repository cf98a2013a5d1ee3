"""SONiC, offline: config dumps, counter snapshots and the advice drawn from them."""
