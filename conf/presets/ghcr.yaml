summary: Pull images from GitHub's container registry
# That asks for a token that lasts as long as the credential behind it.
except: {query: {offline_token: "*"}}
sites:
  - hosts: ghcr.io
    allow: {methods: [GET, HEAD], paths: /v2/**}
  # Only here: the registry itself wants the token that this hands out.
  - hosts: ghcr.io
    credentials: true
    credential_as: {basic: x-access-token}
    allow: {methods: [GET, HEAD, POST], paths: /token}
  - hosts: pkg-containers.githubusercontent.com
    allow: {methods: [GET, HEAD], paths: /ghcr*/blobs/**}
