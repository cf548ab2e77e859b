GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
KILLS ?= 1000
# The race detector needs a C compiler; without one the tests run without it.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

.PHONY: build run test lint bench crashtest clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/...

run: build
	bin/weir serve $(ARGS)

test:
	$(GO) test $(RACE) -timeout 12m ./...

lint:
	@unformatted=$$(gofmt -l .); if [ -n "$$unformatted" ]; then echo "not formatted: $$unformatted"; exit 1; fi
	$(GO) build ./...
	$(GO) vet ./...
	golangci-lint run ./...

bench: build
	bin/weir-bench compare $(ARGS)

crashtest:
	$(GO) run ./tools/crashtest -kills $(KILLS) $(ARGS)

clean:
	rm -rf bin
