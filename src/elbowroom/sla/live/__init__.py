"""A contract as it runs: its account, advice, and the Prometheus watcher."""
