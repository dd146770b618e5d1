# The service's configuration. It has no session, so it refuses every request.
# Every key is described in /usr/share/doc/postern/configuration.md. After a change:
#   postern check --config /etc/postern/postern.yaml

user: postern

listen:
  proxy: 127.0.0.1:3128
