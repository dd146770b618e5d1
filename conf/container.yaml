# The image's configuration. It has no session, so it refuses every request.
# Mount your own over /etc/postern/postern.yaml; docs/getting-started.md shows one.

listen:
  proxy: 0.0.0.0:3128   # the container's own loopback is out of a sandbox's reach

timeouts:
  drain: 8s             # `docker stop` kills after 10 seconds
