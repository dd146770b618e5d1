summary: Install Alpine Linux packages
roots: /alpine
sites:
  - hosts: dl-cdn.alpinelinux.org
    allow: {ports: [80, 443], methods: [GET, HEAD]}  # old images use plain HTTP
