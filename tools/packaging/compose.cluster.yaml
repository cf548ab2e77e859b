# A cluster of three on one machine, to try it out. It needs secrets/cluster; see docs/guides/deploy.md.
name: weir-cluster

x-node: &node
  build: {context: ../.., dockerfile: tools/packaging/Dockerfile}
  environment:
    WEIR_AUTH_USERS: "true"
    WEIR_CLUSTER_LISTEN: ":7883"
    WEIR_CLUSTER_PEERS: weir-1:7883,weir-2:7883,weir-3:7883
    WEIR_CLUSTER_SECRET_FILE: /run/secrets/cluster
  secrets: [cluster]
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]

# None may depend on another's health: the first is healthy only once all three are up.
services:
  weir-1:
    <<: *node
    command: [--set, "cluster.advertise=weir-1:7883"]
    ports: ["1883:1883", "127.0.0.1:9883:9883"]
    volumes: ["data-1:/var/lib/weir"]
  weir-2:
    <<: *node
    command: [--set, "cluster.advertise=weir-2:7883"]
    ports: ["1884:1883", "127.0.0.1:9884:9883"]
    volumes: ["data-2:/var/lib/weir"]
  weir-3:
    <<: *node
    command: [--set, "cluster.advertise=weir-3:7883"]
    ports: ["1885:1883", "127.0.0.1:9885:9883"]
    volumes: ["data-3:/var/lib/weir"]

volumes:
  data-1:
  data-2:
  data-3:

secrets:
  cluster: {file: secrets/cluster}
