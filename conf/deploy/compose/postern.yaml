listen:
  proxy: 10.77.0.2:3128   # on the internal network alone
timeouts: {drain: 8s}     # `docker stop` kills after 10 seconds

policies:
  coding:
    allow: [{preset: pypi}, {preset: github}]

sessions:
  agent: {policy: coding, sources: [10.77.0.5]}
