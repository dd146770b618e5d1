summary: Fetch Go modules and their checksums
sites:
  # It fetches any module that it is asked for, so a module's name can carry data out.
  - hosts: proxy.golang.org
    allow: {methods: [GET, HEAD]}
  - hosts: sum.golang.org
    allow: {methods: [GET, HEAD], paths: [/latest, /lookup/**, /tile/**]}
  # Some archives redirect to this one bucket. The host's other buckets may be anyone's.
  - hosts: storage.googleapis.com
    allow: {methods: [GET, HEAD], paths: /proxy-golang-org-prod/**}
