summary: Call Anthropic's models, without files, skills or batches
sites:
  - hosts: api.anthropic.com
    credentials: true
    allow:
      - {methods: POST, paths: [/v1/messages, /v1/messages/count_tokens]}
      - {methods: [GET, HEAD], paths: [/v1/models, /v1/models/*]}
