summary: Pull images from Docker Hub
sites:
  - hosts: registry-1.docker.io
    allow: {methods: [GET, HEAD], paths: /v2/**}
  - hosts: auth.docker.io
    credentials: true
    allow: {methods: [GET, HEAD, POST], paths: /token}
  - hosts:                      # where layers redirect to
      - production.cloudfront.docker.com
      - production.cloudflare.docker.com
    allow: {methods: [GET, HEAD], paths: /registry-v2/**}
