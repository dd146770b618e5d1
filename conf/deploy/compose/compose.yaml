# An agent whose only network is an internal one, on which postern is the only other member.
# Build the image first: docker build -t postern .

services:
  # Gives the agent the certificates without the state directory, which holds the CA's key.
  trust:
    image: postern
    user: "0"
    network_mode: none
    entrypoint: [sh, -c, "postern ca --bundle >/trust/bundle.pem"]
    volumes: ["state:/var/lib/postern", "trust:/trust"]

  postern:
    image: postern
    read_only: true
    cap_drop: [ALL]
    sysctls: {net.ipv4.ip_forward: 0}
    restart: unless-stopped
    depends_on:
      trust: {condition: service_completed_successfully}
    volumes: ["./postern.yaml:/etc/postern/postern.yaml:ro", "state:/var/lib/postern"]
    networks:
      inside: {ipv4_address: 10.77.0.2}
      outside: {}

  agent:
    image: python:3-slim
    command: [pip, download, --dest, /tmp, six]
    cap_drop: [ALL]   # so that it cannot take another address
    depends_on: [postern]
    environment:
      http_proxy: http://10.77.0.2:3128
      https_proxy: http://10.77.0.2:3128
      SSL_CERT_FILE: /trust/bundle.pem
      PIP_CERT: /trust/bundle.pem
    volumes: ["trust:/trust:ro"]
    networks:
      inside: {ipv4_address: 10.77.0.5}

networks:
  inside:
    internal: true
    # Or the host would have an address here, and its own services would be in reach.
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
    ipam:
      config: [{subnet: 10.77.0.0/24}]
  outside: {}

volumes:
  state:
  trust:
