VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
TOOLS     := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/poolmigrate

.PHONY: build test unit race e2e-short e2e bench scale fidelity soak lint dist windows picture control-plane opentofu
.NOTPARALLEL:

build:
	go build -ldflags '-X main.version=$(VERSION)' -o poolmigrate ./cmd/poolmigrate

test: unit e2e-short

# Needs nothing but Go.
unit:
	go test $$(go list ./... | grep -v '/e2e$$')

# The packages that start goroutines, and the engine as another goroutine drives it. The race detector needs cgo.
race:
	CGO_ENABLED=1 go test -race ./internal/live/... ./internal/engine ./internal/runs ./internal/app ./tui
	CGO_ENABLED=1 go test -race ./internal/simulation -run FromAnotherGoroutine

# The built binary against a real Kubernetes control plane. -short leaves the slowest tests to `make e2e`.
# The tests build the binary themselves, so Go's test cache cannot see it change.
e2e-short: control-plane opentofu
	POOLMIGRATE_PLANES=3 go test ./e2e -short -count 1 -parallel 3 -timeout 20m

e2e: control-plane opentofu
	POOLMIGRATE_PLANES=3 go test ./e2e -count 1 -parallel 3 -timeout 90m

bench: control-plane
	go test ./e2e -run '^$$' -bench 'Drain|Images' -benchtime 1x -timeout 30m
	go test ./internal/simulation -run '^$$' -bench Batches -benchtime 1x

scale: control-plane
	go test ./internal/rehearse -run '^$$' -bench . -benchtime 1x -timeout 30m
	go test ./internal/advise -run '^$$' -bench . -benchtime 1x
	go test ./e2e -run '^$$' -bench PlanMemory -benchtime 1x -timeout 30m

fidelity: control-plane
	POOLMIGRATE_FIDELITY=48 go test ./e2e -run 'TheRealScheduler' -count 1 -v -timeout 90m
	POOLMIGRATE_SEEDS=200 go test ./internal/advise -run TestNoPoolThatWouldDo -count 1 -v -timeout 60m

control-plane opentofu:
	@scripts/install-tool $@

soak:
	POOLMIGRATE_SEEDS=10000 go test ./internal/simulation -run Simulation -v -timeout 0

lint:
	@scripts/install-tool lint
	go vet ./...
	if [ -x '$(TOOLS)/lint/bin/golangci-lint' ]; then '$(TOOLS)/lint/bin/golangci-lint' run; fi

dist:
	scripts/dist '$(VERSION)' $(PLATFORMS)

# Windows gets no archive, but the code has to compile for it.
windows:
	GOOS=windows go build -o /dev/null ./cmd/poolmigrate

picture:
	go run ./e2e/picture
