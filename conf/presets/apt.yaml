summary: Install packages from a Debian or Ubuntu mirror
hosts_from: apt
roots: [/debian, /debian-security, /ubuntu, /ubuntu-ports]
sites:
  - allow: {ports: [80, 443], methods: [GET, HEAD]}
