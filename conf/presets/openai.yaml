summary: Call OpenAI's models, without files or uploads
sites:
  - hosts: api.openai.com
    credentials: true
    allow:
      - methods: POST
        paths:
          - /v1/responses
          - /v1/responses/compact
          - /v1/responses/input_tokens
          - /v1/chat/completions
          - /v1/embeddings
      - {methods: [GET, HEAD], paths: [/v1/models, /v1/models/*]}
      - {methods: GET, paths: /v1/responses, websocket: true}
