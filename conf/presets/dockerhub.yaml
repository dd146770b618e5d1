summary: Pull images from Docker Hub
# That asks for a token that lasts as long as the credential behind it.
except: {query: {offline_token: "*"}}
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
