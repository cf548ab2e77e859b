name: weir
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
maintainer: Weir maintainers
description: |
  durable MQTT broker for large fleets and high fan-out
  Weir speaks MQTT 3.1, 3.1.1 and 5. It syncs a message to disk before it
  acknowledges it, bounds its memory, and counts each drop under a reason.
depends: [passwd]
umask: 0o022
contents:
  - {src: "dist/linux-${ARCH}/*", dst: /usr/bin/, expand: true}
  - {src: tools/packaging/weir.service, dst: /lib/systemd/system/weir.service}
  - {src: tools/packaging/weir.toml, dst: /etc/weir/weir.toml, type: config|noreplace, file_info: {mode: 0o640, group: weir}}
  - {dst: /var/lib/weir, type: dir, file_info: {mode: 0o700, owner: weir, group: weir}}
  - {src: README.md, dst: /usr/share/doc/weir/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/weir/CHANGELOG.md}
  - {src: docs, dst: /usr/share/doc/weir/docs, type: tree}
  - {src: tools/monitoring/alerts.yml, dst: /usr/share/doc/weir/tools/monitoring/alerts.yml}
  - {src: tools/monitoring/dashboard.json, dst: /usr/share/doc/weir/tools/monitoring/dashboard.json}
scripts:
  preinstall: tools/packaging/preinst
  postinstall: tools/packaging/postinst
  preremove: tools/packaging/prerm
  postremove: tools/packaging/postrm
