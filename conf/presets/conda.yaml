summary: Install packages from conda channels
hosts_from: conda
roots: /conda-forge
sites:
  - allow: {methods: [GET, HEAD]}
