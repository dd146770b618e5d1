summary: Fetch Rust crates from crates.io
sites:
  - hosts: index.crates.io
    allow: {methods: [GET, HEAD]}
  - hosts: static.crates.io
    allow: {methods: [GET, HEAD], paths: /crates/**}
  - hosts: crates.io
    credentials: true
    credential_as: {format: "{}"}
    allow: {methods: [GET, HEAD], paths: /api/v1/crates/**}
