"""SONiC configs of our own, laid out as the stock ones are."""

from typing import Any


def stock_buffers(pool_bytes: int, lossless_bytes: int) -> dict[str, Any]:
    """Return a lossy pool and profile at α = 8, and lossless ones with a static threshold."""
    pool = {"size": str(pool_bytes), "type": "egress"}
    return {
        "BUFFER_POOL": {
            "egress_lossy_pool": pool | {"mode": "dynamic"},
            "egress_lossless_pool": pool | {"mode": "static"},
        },
        "BUFFER_PROFILE": {
            "egress_lossy_profile": {
                "pool": "egress_lossy_pool",
                "size": "1518",
                "dynamic_th": "3",
            },
            "egress_lossless_profile": {
                "pool": "egress_lossless_pool",
                "size": "1518",
                "static_th": str(lossless_bytes),
            },
        },
    }


def stock_config(ports: int, megabits: int, pool_bytes: int) -> dict[str, Any]:
    """Return a config in which all lossy queues, 0-2 and 5-6, share one profile at α = 8."""
    names = [f"Ethernet{port}" for port in range(ports)]
    kinds = {"0-2": "lossy", "3-4": "lossless", "5-6": "lossy"}
    return {
        "PORT": {port: {"speed": str(megabits), "admin_status": "up"} for port in names},
        "PORT_QOS_MAP": {port: {"pfc_enable": "3,4"} for port in names},
        "SCHEDULER": {"even": {"type": "DWRR", "weight": "14"}},
        "QUEUE": {f"{port}|{queue}": {"scheduler": "even"} for port in names for queue in range(7)},
        **stock_buffers(pool_bytes, pool_bytes),
        "BUFFER_QUEUE": {
            f"{port}|{queues}": {"profile": f"egress_{kind}_profile"}
            for port in names
            for queues, kind in kinds.items()
        },
    }


def profile_per_queue(port_count: int) -> dict[str, Any]:
    """Return the costliest config: every queue is lossy and has a profile of its own."""
    ports = [f"Ethernet{4 * port}" for port in range(port_count)]
    profile = {"pool": "lossy", "size": "1518", "dynamic_th": "3"}
    keys = {f"{port}|{queue}": f"{port}_{queue}" for port in ports for queue in range(8)}
    return {
        "PORT": {port: {"speed": "100000"} for port in ports},
        "PORT_QOS_MAP": {port: {"pfc_enable": ""} for port in ports},
        "SCHEDULER": {"even": {"type": "DWRR", "weight": "14"}},
        "QUEUE": {key: {"scheduler": "even"} for key in keys},
        "BUFFER_POOL": {"lossy": {"size": "32000000", "type": "egress", "mode": "dynamic"}},
        "BUFFER_PROFILE": dict.fromkeys(keys.values(), profile),
        "BUFFER_QUEUE": {key: {"profile": name} for key, name in keys.items()},
    }
