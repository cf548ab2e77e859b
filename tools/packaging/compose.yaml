# One broker, whose users are added with weir ctl. See docs/guides/deploy.md.
name: weir

services:
  weir:
    build: {context: ../.., dockerfile: tools/packaging/Dockerfile}
    environment:
      WEIR_AUTH_USERS: "true"
    ports: ["1883:1883", "127.0.0.1:9883:9883"]
    volumes: ["data:/var/lib/weir"]
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]

volumes:
  data:
