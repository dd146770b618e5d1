# A gateway for sandboxes on the bridge or VLAN br-agents, where it has the address 10.77.0.1.

user: postern

listen:
  proxy: 10.77.0.1:3128
  transparent: 10.77.0.1:3129
  dns: 10.77.0.1:53
advertise:
  ca_path: /etc/postern/bundle.pem   # where you put `postern ca --bundle` in each sandbox

sandbox:
  interfaces: [br-agents]
  subnets: [10.77.0.0/24]

policies:
  coding:
    allow: [{preset: pypi}, {preset: github}]

sessions:
  agents: {policy: coding, sources: [10.77.0.0/24]}
