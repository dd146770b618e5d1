# The quickstart's configuration: programs on this machine may reach a few well-known hosts.
# Whatever no rule allows is refused. docs/configuration.md describes every key, and
#     postern check --config conf/postern.yaml
# validates a change.

listen:
  proxy: 127.0.0.1:3128

# The CA and the audit log live in /var/lib/postern for root, and in ~/.local/state/postern for
# others. To keep them elsewhere:
# state_dir: /srv/postern

audit:
  bodies: full                  # or: hash, none

# A policy says what may be done.
policies:
  starter:
    allow:
      - example.com             # any request, on ports 80 and 443

      - preset: pypi            # pip install, but no upload; `postern presets` lists others
      - preset: github          # git clone and git fetch, but not git push

      - name: python-manual     # the log names the rule that allowed each request
        host: docs.python.org
        methods: [GET, HEAD]    # so no upload, and no request body
        paths: [/3/**]

    limits:                     # for each session that has this policy
      rate: 200/s

# A session says who is calling: a sandbox is known by its address, by a token, or by both.
sessions:
  default:
    policy: starter
    sources: [127.0.0.1/32]

  # This one connects through http://build-42:TOKEN@127.0.0.1:3128.
  # build-42:
  #   policy: starter
  #   token_file: build-42.token
