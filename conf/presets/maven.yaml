summary: Fetch artifacts from Maven Central
roots: /maven2
sites:
  - hosts: [repo.maven.apache.org, repo1.maven.org]
    allow: {methods: [GET, HEAD]}
