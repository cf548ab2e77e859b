version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # A layer of engine/internal imports only from those listed before it. Tests may import any.
    depguard:
      rules:
        leaves:
          files: ["**/codec/**", "**/index/**", "**/wal/**", "!$test"]
          deny: [{pkg: github.com/weirmq/weir/, desc: "codec, index and wal stand alone"}]
        bench:
          files: ["**/bench/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine, desc: the driver knows no broker}
            - {pkg: github.com/weirmq/weir/wal, desc: the driver knows no broker}
            - {pkg: github.com/weirmq/weir/index, desc: the driver knows no broker}
        api:
          files: ["**/engine/api/**", "**/engine/logqueue/**", "!$test"]
          deny: [{pkg: github.com/weirmq/weir/engine, desc: every layer may import these}]
        base:
          files: ["**/engine/internal/base/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/access}
            - {pkg: github.com/weirmq/weir/engine/internal/durable}
            - {pkg: github.com/weirmq/weir/engine/internal/route}
            - {pkg: github.com/weirmq/weir/engine/internal/session}
            - {pkg: github.com/weirmq/weir/engine/internal/shard}
            - {pkg: github.com/weirmq/weir/engine/internal/transport}
            - {pkg: github.com/weirmq/weir/engine/internal/conn}
            - {pkg: github.com/weirmq/weir/engine/internal/egress}
            - {pkg: github.com/weirmq/weir/engine/internal/cluster}
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        access:
          files: ["**/engine/internal/access/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/durable}
            - {pkg: github.com/weirmq/weir/engine/internal/route}
            - {pkg: github.com/weirmq/weir/engine/internal/session}
            - {pkg: github.com/weirmq/weir/engine/internal/shard}
            - {pkg: github.com/weirmq/weir/engine/internal/transport}
            - {pkg: github.com/weirmq/weir/engine/internal/conn}
            - {pkg: github.com/weirmq/weir/engine/internal/egress}
            - {pkg: github.com/weirmq/weir/engine/internal/cluster}
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        durable:
          files: ["**/engine/internal/durable/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/route}
            - {pkg: github.com/weirmq/weir/engine/internal/session}
            - {pkg: github.com/weirmq/weir/engine/internal/shard}
            - {pkg: github.com/weirmq/weir/engine/internal/transport}
            - {pkg: github.com/weirmq/weir/engine/internal/conn}
            - {pkg: github.com/weirmq/weir/engine/internal/egress}
            - {pkg: github.com/weirmq/weir/engine/internal/cluster}
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        route:
          files: ["**/engine/internal/route/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/session}
            - {pkg: github.com/weirmq/weir/engine/internal/shard}
            - {pkg: github.com/weirmq/weir/engine/internal/transport}
            - {pkg: github.com/weirmq/weir/engine/internal/conn}
            - {pkg: github.com/weirmq/weir/engine/internal/egress}
            - {pkg: github.com/weirmq/weir/engine/internal/cluster}
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        session:
          files: ["**/engine/internal/session/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/shard}
            - {pkg: github.com/weirmq/weir/engine/internal/transport}
            - {pkg: github.com/weirmq/weir/engine/internal/conn}
            - {pkg: github.com/weirmq/weir/engine/internal/egress}
            - {pkg: github.com/weirmq/weir/engine/internal/cluster}
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        shard:
          files: ["**/engine/internal/shard/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/transport}
            - {pkg: github.com/weirmq/weir/engine/internal/conn}
            - {pkg: github.com/weirmq/weir/engine/internal/egress}
            - {pkg: github.com/weirmq/weir/engine/internal/cluster}
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        transport:
          files: ["**/engine/internal/transport/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine}
            - {pkg: github.com/weirmq/weir/wal}
            - {pkg: github.com/weirmq/weir/index}
        conn:
          files: ["**/engine/internal/conn/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/egress}
            - {pkg: github.com/weirmq/weir/engine/internal/cluster}
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        egress:
          files: ["**/engine/internal/egress/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/cluster}
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        cluster:
          files: ["**/engine/internal/cluster/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/ops}
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
        ops:
          files: ["**/engine/internal/ops/**", "!$test"]
          deny:
            - {pkg: github.com/weirmq/weir/engine/internal/testkit}
    misspell:
      ignore-rules:
        - mosquitto
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
