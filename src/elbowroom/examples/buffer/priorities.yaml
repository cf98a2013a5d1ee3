# Four queues a port under strict priority, with mixed speeds, cells and reservations.
version: 1
switch:
  ports: 8
  queues: 4
  rate: [1Gbps, 1Gbps, 1Gbps, 1Gbps, 1Gbps, 1Gbps, 2.5Gbps, 2.5Gbps]
  buffer: 2MB
  cell: 256B
  reserved: [0B, 0B, 3kB, 3kB]
  scheduler: strict
duration: 8s
traffic:
  # An invented heavy-tailed distribution. `sizes` may name a file instead.
  - kind: flows
    load: 35%
    rate: 5Gbps
    sizes: {500B: 0%, 8kB: 45%, 120kB: 80%, 900kB: 96%, 3MB: 100%}
  - {kind: incast, every: 150ms, senders: 24, size: 32kB, queues: 3}
  - {kind: poisson, load: 80%, queues: 0, ports: {random: 1, move_every: 2s}}
