summary: Install gems from RubyGems
sites:
  - hosts: [rubygems.org, index.rubygems.org]
    credentials: true
    credential_as: {format: "{}"}
    allow:
      methods: [GET, HEAD]
      paths: [/versions, /names, /info/*, /gems/*, /quick/**, /*specs.4.8.gz]
