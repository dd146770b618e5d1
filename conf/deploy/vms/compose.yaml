# postern in the host's network, in front of VMs. Build the image first: docker build -t postern .

x-on-the-host: &on-the-host
  image: postern
  network_mode: host
  user: "0"   # for the capabilities; `serve` gives up both once it listens
  read_only: true
  cap_drop: [ALL]
  volumes:
    - ./postern.yaml:/etc/postern/postern.yaml:ro
    - state:/var/lib/postern

services:
  firewall:
    <<: *on-the-host
    cap_add: [NET_ADMIN]
    command: [firewall, --config, /etc/postern/postern.yaml, --apply]

  postern:
    <<: *on-the-host
    cap_add: [NET_ADMIN, NET_BIND_SERVICE, SETUID, SETGID]
    depends_on:
      firewall: {condition: service_completed_successfully}

volumes:
  state:
