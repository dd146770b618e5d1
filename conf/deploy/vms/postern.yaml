# Two VMs, whose taps are ports of the host's bridge br-agents. The host is 10.77.0.1 on it.

user: postern

listen:
  proxy: 10.77.0.1:3128
  transparent: 10.77.0.1:3129
  dns: 10.77.0.1:53
advertise:
  ca_path: /etc/postern/bundle.pem   # where you put `postern ca --bundle` in each VM
timeouts: {drain: 8s}                # `docker stop` kills after 10 seconds

sandbox:
  interfaces: [br-agents]
  subnets: [10.77.0.0/24]
  ports: {tap0: 10.77.0.5, tap1: 10.77.0.6}

policies:
  coding:
    allow: [{preset: pypi}, {preset: github}]

sessions:
  vm0: {policy: coding, sources: [10.77.0.5]}
  vm1: {policy: coding, sources: [10.77.0.6]}
