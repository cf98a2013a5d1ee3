version: 1
switch:
  ports: 2
  queues: 3
  rate: [1Gbps, 10Gbps]
  buffer: 2MB
  slices: 2
  cell: 254B
  reserved: [0B, 1518B, 1518B]
  alpha: 1/2
  scheduler: wrr
  priorities: [0, 0, 1]
  weights: [1, 2, 4]
  template: [2, 1, 1]
  groups: [0, 0, 1]
  knobs: [alpha]
frame: {64B: 7, 576B: 4, 1500B: 1}
duration: 1s
poll: 100ms
watermark: 500ms
traffic:
  - {kind: poisson, load: 10%, frame: {exponential: 500B}, start: 100ms, stop: 900ms}
  - {kind: bursts, every: 50ms, size: [10kB, 20%], rate: 40Gbps, regular: true, queues: [0, 1]}
  - {kind: incast, every: 100ms, senders: 8, size: 20kB, ports: {random: 1, move_every: 250ms}}
  - {kind: flows, load: 10%, sizes: {1kB: 50%, 1MB: 100%}, rtt: 1ms}
  - {kind: tcp, flows: 2, rtt: 5ms, ports: [0]}
