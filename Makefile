GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
COMMIT := $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
KILLS ?= 1000
FAULTS ?= 500
# Not named default.pgo, which would have every test and vet compile all packages twice.
PGO ?= cmd/weir/weir.pgo
PREFIX ?= /usr/local
PROGRAMS ?= ./cmd/...
BUILD = CGO_ENABLED=0 $(GO) build -pgo=$(PGO) -trimpath -buildvcs=$(if $(filter unknown,$(COMMIT)),false,auto) -ldflags '-X main.version=$(VERSION)'
# The packages whose tests run with the race detector: those that share data between goroutines. It needs a
# C compiler. RACED=./... takes all, and several times as long.
RACED ?= ./engine/logqueue $(addprefix ./engine/internal/,access/auth durable/log transport)
# The tests of a whole broker that run with it too: those that move little data.
RACED_FILES = $(wildcard engine/protocol_*_test.go) $(patsubst %,engine/%_test.go,access_bans api_sessions backends_request bridge cluster_api embed hooks reload users watch)
RACE := $(if $(filter 1,$(shell env -u CGO_ENABLED $(GO) env CGO_ENABLED)),CGO_ENABLED=1 $(GO) test -race,$(GO) test)
# Uncached, since Go cannot see that a test which builds weir depends on its sources. Many tests mostly wait.
# lint has vet's checks, which here would go through every library again.
TEST = -vet=off -count=1 -p 3 -parallel 6 -timeout 12m -exec 'env -u GOGC'
# These take longest, and so start first.
SLOW = ./tools/browser ./tools/packaging ./engine ./tools/e2e

.PHONY: build install dist run cluster test test-plain test-raced lint docs bench profile crashtest clustertest soak clean

build:
	$(BUILD) -o bin/ $(PROGRAMS)

install: build
	install -D -t '$(DESTDIR)$(PREFIX)/bin' bin/weir bin/weir-bench

dist:
	rm -rf dist
	GOOS=linux GOARCH=amd64 $(BUILD) $(FLAGS_amd64) -o dist/linux-amd64/ ./cmd/...
	GOOS=linux GOARCH=arm64 $(BUILD) $(FLAGS_arm64) -o dist/linux-arm64/ ./cmd/...
	GO='$(GO)' tools/packaging/debs amd64 arm64
	cd dist && sha256sum *.deb linux-*/* >SHA256SUMS

run: build
	bin/weir serve $(ARGS)

cluster: build
	tools/packaging/cluster bin/weir weir-cluster

# With a release's flags, all steps and the tests' own builds share compiled packages.
test lint docs: export GOFLAGS += -trimpath
test lint docs: export CGO_ENABLED = 0
# For the compiler and the linter, which spend much of their time collecting. The tests run without it.
test lint: export GOGC = 400

# Linked once, for all the tests that run it.
test: export TESTED_WEIR = $(CURDIR)/bin/tested/weir
test:
	$(GO) build -buildvcs=false -o '$(TESTED_WEIR)' ./cmd/weir
	$(MAKE) --no-print-directory --jobs 2 test-plain test-raced

test-plain:
	$(GO) test $(TEST) $(filter-out $(shell $(GO) list $(RACED)),$(shell $(GO) list $(SLOW) ./...))

test-raced:
	$(RACE) $(TEST) $(RACED)
	$(RACE) $(TEST) ./engine -run "^($$(sed -n 's/^func \(Test[^(]*\)(.*/\1/p' $(RACED_FILES) | paste -sd '|'))$$"

# With -trimpath, checkouts would share cached findings, which name the files of whichever was linted first.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint:
	@unformatted=$$(gofmt -l .); if [ -n "$$unformatted" ]; then echo "not formatted: $$unformatted"; exit 1; fi
	golangci-lint run ./...

# Rewrites the generated parts of docs/reference, one package at a time, since the tests also read each other's pages.
docs:
	UPDATE_DOCS=1 $(GO) test -vet=off -count=1 -p 1 -parallel 1 -run '^TestReferenceHas' ./cmd/weir/internal/cli ./cmd/weir/internal/settings ./engine ./engine/internal/ops/admin

bench: build
	bin/weir-bench compare $(ARGS)

profile: PGO = off
profile: build
	tools/packaging/profile

crashtest:
	$(GO) run ./tools/crashtest -kills $(KILLS) $(ARGS)

clustertest:
	$(GO) run ./tools/clustertest -faults $(FAULTS) -clusters 8 $(ARGS)

soak:
	$(GO) run ./tools/soak $(ARGS)

clean:
	rm -rf bin dist
