.DEFAULT_GOAL := help
.PHONY: all help build demo test test-ansible test-stepped test-raced lint install dist local-demo distributed-demo bench benchmark bench-report benchmark-charts build-dashboard bench-archive bench-gateways bench-recovery bench-trust bench-cluster bench-console bench-scale soak fuzz generate screenshot gallery
.PHONY: image demo-docker up down restart ps logs status observability prometheus-token clean nix-hash

GO ?= go
# RACE=1 turns on the race detector, which needs a C compiler.
RACE ?=
# ARGS goes to the demo or the benchmark, and TESTFLAGS to go test.
ARGS ?=
TESTFLAGS ?=
FUZZTIME ?= 30s
# Where make dist puts its results. See docs/install.md for its PLATFORMS, VERSION and MAINTAINER.
DIST ?= dist

# The binary is static, and nothing but the race detector needs a C compiler.
export CGO_ENABLED := 0
GO_TEST = $(GO) test -timeout 45m $(TESTFLAGS)
# The detector waits a tenth of a second, and not a whole one, at the end of each test binary.
# Huge pages for its shadow memory spare many page faults, which are dear in a virtual machine.
RACE_OPTIONS = atexit_sleep_ms=100 no_huge_pages_for_shadow=0 clear_shadow_mmap_threshold=8388608
# Some tests run make, which must not look for this one's job server.
RACE_TEST = GORACE="$(RACE_OPTIONS) $$GORACE" MAKEFLAGS= CGO_ENABLED=1 $(GO) test -timeout 45m -race
# The longest come first, so that the rest run beside them. The Docker driver's must
# end before ./test starts Chromium, which fails requests when a network interface appears.
PACKAGES = ./test ./internal/driver/docker ./test/deploy ./...
# Under the race detector each of these needs two cores to keep its mesh's timeouts, so they run alone.
HUNGRY = ^Test(OnATailnetAloneAKilledBrokerIsReplacedAndNothingIsLost|WithControlDownAMeshThatSharesALANRestartsAndCarriesOn|UpOnATailnet)$$
# The tests of these run on one goroutine, where the race detector finds nothing at ten times the cost.
STEPPED = ./node/internal/sim ./node/internal/archive ./node/internal/journal ./node/internal/delivery ./internal/orchestrator/plan
# Raft itself has a harmless race in this test, so it is built only without the detector.
RACY = ^TestMembersThatMoveFindEachOther$$

# The linter stays out of go.mod, which it would swamp. It is kept by version,
# outside the checkout, so that it is built once.
LINT_VERSION := v2.15.0
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/aether
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint

# Compose v2 if there is one, or else 1.29.
COMPOSE ?= $(shell docker compose version >/dev/null 2>&1 && echo docker compose || echo docker-compose)
# GATEWAYS=1 opens the brokers of make up to MQTT and NATS clients.
GATEWAYS ?=
STACK = $(COMPOSE) -f docker/compose.yaml $(if $(GATEWAYS),-f docker/compose.gateways.yaml)
MESH_IMAGE ?= aether:local
CONSOLE_PORTS ?= 90
BROKER_PORTS ?= 80
MQTT_PORTS ?= 18
NATS_PORTS ?= 42
CONSOLE = http://127.0.0.1:$(CONSOLE_PORTS)0
# OBSERVE=1 adds Prometheus, Loki and Grafana to make up.
OBSERVE ?=
# Prometheus runs as another user, so all may read this. They need no login on the published ports anyway.
PROMETHEUS_TOKEN = docker/prometheus/token
DOCKER_DEMO := .aether/demo-docker
# Only on Linux can the binary be its own image.
FOREIGN = $(filter-out Linux,$(shell uname -s))

help: ## List these targets
	@echo 'Usage: make TARGET'
	@echo
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' $(MAKEFILE_LIST) | while IFS=: read -r name text; do printf '  %-18s%s\n' "$$name" "$$text"; done

all: help

build: ## Build bin/aether, one static binary
	$(GO) build -o bin/aether ./cmd/aether

# The console is part of the binary.
build-dashboard: build

demo: build ## Run 3 brokers, 2 publishers and 3 subscribers until Ctrl-C
	exec bin/aether demo $(ARGS)

local-demo: build ## Run a mesh in memory for 2 s
	bin/aether local 4 --publish-interval 0.01 --duration 2 $(ARGS)

distributed-demo: build ## Run a mesh in one process, over TCP, for 10 s
	bin/aether distributed 3 2 2 --base-port 0 --publish-interval 0.01 --duration 10 $(ARGS)

image: ## Build the Docker image aether:local, from any system and with no registry
	mkdir -p bin/image/data
	arch=$$(docker version --format '{{.Server.Arch}}') && GOOS=linux GOARCH=$$arch $(GO) build -o bin/image/aether ./cmd/aether
	docker build --quiet --tag $(MESH_IMAGE) --label "aether.built-for=$$(pwd -P)" --file docker/Dockerfile bin/image

demo-docker: build $(if $(FOREIGN),image) ## Run the demo with each component in a container
	exec bin/aether demo --driver docker $(if $(FOREIGN),--image $(MESH_IMAGE)) $(ARGS)

# A first start that fails is taken down again. Whatever was there before is left alone.
up: image ## Start three hosts with Compose; OBSERVE=1 adds Grafana, GATEWAYS=1 MQTT and NATS
	$(if $(OBSERVE),@touch $(PROMETHEUS_TOKEN))
	@before=$$($(STACK) --profile observability ps -a -q) || exit; \
	$(if $(OBSERVE),MESH_OTEL_ENDPOINT=http://otel-collector:4318 $(STACK) --profile observability,$(STACK)) up -d || { \
		test -n "$$before" || $(STACK) --profile observability down; \
		echo 'Compose could not start, as it says above. For a taken port or subnet, set CONSOLE_PORTS, BROKER_PORTS$(if $(GATEWAYS), (or MQTT_PORTS or NATS_PORTS)) or MESH_SUBNET (see docs/docker.md).' >&2; \
		exit 1; }
	@test "$$(docker wait $$($(STACK) ps -a -q seed))" = 0 || { $(STACK) logs seed; exit 1; }
	$(if $(OBSERVE),@$(MAKE) --no-print-directory prometheus-token)
	@echo 'The console is at $(CONSOLE)0, and a broker at 127.0.0.1:$(BROKER_PORTS)00.'
	$(if $(GATEWAYS),@echo 'MQTT is at 127.0.0.1:$(MQTT_PORTS)83 and NATS at 127.0.0.1:$(NATS_PORTS)22.')

# The brokers of a mesh that has just resumed may not answer yet.
prometheus-token: build
	@for try in $$(seq 60); do \
		token=$$(bin/aether user add prometheus --role viewer --replace --token-only --context none \
			--server 127.0.0.1:$(BROKER_PORTS)00,127.0.0.1:$(BROKER_PORTS)11,127.0.0.1:$(BROKER_PORTS)22 2>bin/token.log) && break; \
		test $$try -lt 60 || { cat bin/token.log >&2; exit 1; }; \
		sleep 1; \
	done; \
	echo "$$token" >$(PROMETHEUS_TOKEN) && chmod 644 $(PROMETHEUS_TOKEN)

# The Docker demo would refuse another mesh's token, and needs none.
observability: ## Start only Prometheus, Loki and Grafana, for a demo
	@: >$(PROMETHEUS_TOKEN) && chmod 644 $(PROMETHEUS_TOKEN)
	$(STACK) --profile observability up -d grafana otel-collector

down: ## Stop what Compose runs, and keep its data
	$(STACK) --profile observability down

# The image comes first, so that a build that fails leaves the hosts running.
restart: image ## Build the image again, and then down and up
	@$(MAKE) --no-print-directory down
	@$(MAKE) --no-print-directory --assume-old=image up

ps: ## List Compose's containers
	$(STACK) --profile observability ps

logs: ## Follow their logs; ARGS=host-2 picks one
	$(STACK) --profile observability logs -f --tail=100 $(ARGS)

status: build ## Show Compose's hosts and components, through any host that is up
	@export AETHER_ORCHESTRATOR_URL=$(CONSOLE)0,$(CONSOLE)1,$(CONSOLE)2; bin/aether mesh hosts && echo && bin/aether mesh list

# What others have made on this engine names another directory. An image that is
# built on one of ours inherits the label, so images go by their names too. One
# that a container uses stays.
clean: ## Delete bin, dist, and the containers, data and images of up and demo-docker
	rm -rf bin dist $(PROMETHEUS_TOKEN)
	@docker info >/dev/null 2>&1 || { echo 'No Docker engine answers, so nothing of Docker was cleaned.'; exit 0; }; \
	set -e; \
	demo=$$(cd $(DOCKER_DEMO) 2>/dev/null && pwd -P || echo "$$(pwd -P)/$(DOCKER_DEMO)"); \
	for id in $$(docker ps -aq --filter "label=aether.dir=$$demo"); do docker rm -fv $$id; done; \
	for kind in volume network; do \
		for id in $$(docker $$kind ls -q --filter "label=aether.dir=$$demo"); do docker $$kind rm $$id; done; \
	done; \
	rm -rf $(DOCKER_DEMO); \
	if $(COMPOSE) version >/dev/null 2>&1; then $(STACK) --profile observability down --volumes; fi; \
	for dir in "$$demo" "$$(pwd -P)"; do \
		for image in $$(docker images --filter "label=aether.built-for=$$dir" --format '{{.Repository}}:{{.Tag}}={{.ID}}'); do \
			case $$image in \
			'<none>:'*) docker rmi $${image#*=} || true;; \
			aether:????????????=* | '$(MESH_IMAGE)='* | '$(MESH_IMAGE):latest='*) docker rmi $${image%=*} || true;; \
			esac; \
		done; \
	done

test: ## Run the tests; RACE=1 adds the race detector
ifeq ($(RACE),1)
	$(MAKE) --no-print-directory -j2 test-stepped test-raced
else
	$(GO_TEST) $(PACKAGES)
endif

# These have no deadlines, so they make do with the time that the others leave idle.
test-stepped:
	nice -n 19 $(GO_TEST) $(STEPPED)
	$(GO_TEST) -run '$(RACY)' ./node/cluster

# ./test takes as long as all the rest, which on two cores run beside it one at a time.
test-raced:
	$(RACE_TEST) -run '$(HUNGRY)' $(TESTFLAGS) ./test
	$(RACE_TEST) -skip '$(HUNGRY)' $(TESTFLAGS) \
		$$($(GO) list $(PACKAGES) | grep -vxF "$$($(GO) list $(STEPPED))")

test-ansible: ## Run the playbooks through all their cases, which the gate has no time for (needs root)
	CI=true $(GO) test -timeout 90m $(TESTFLAGS) -tags manual -count=1 -run Ansible ./test/deploy

soak: ## Simulate storms of faults on new seeds for TIME=10m, or SEEDS=N from 0; SEED=N replays one
	$(GO) test ./node/internal/sim -count=1 -timeout 0 -run '^TestStorms$$' \
		$(if $(SEED),-v -logs -from $(SEED) -storms 1,$(if $(SEEDS),-storms $(SEEDS),-for $(or $(TIME),10m)))

fuzz: ## Run each fuzz target for FUZZTIME=30s; FUZZ=REGEXP picks some
	@set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' cmd internal node | grep -E '$(or $(FUZZ),.)' | sort | \
	while IFS=': ' read -r file _ name; do \
		echo "$$name in $${file%/*}"; \
		$(GO) test "./$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s; \
	done

lint: ## Run gofmt, go vet and golangci-lint, which it installs if need be
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) && if [ -n "$$unformatted" ]; then echo "Run gofmt -w on:" $$unformatted; exit 1; fi
	@test -x "$(LINT)" || { echo 'Building golangci-lint, which takes a few minutes once.'; \
		GOBIN="$$(dirname "$(LINT)")" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION); }
	$(GO) vet -tags manual ./...
	"$(LINT)" run --allow-serial-runners
	cd bench && $(GO) vet ./...
	cd bench && "$(LINT)" run --allow-serial-runners
	cd packaging/dist && "$(LINT)" run --allow-serial-runners

generate: ## Make the console's Go from its .templ files, and the reference of commands and keys
	$(GO) generate ./...

nix-hash: ## Update the Nix package's vendorHash, after a change of imports (needs Nix)
	GO='$(GO)' nix/update-vendor-hash.sh

screenshot: ## Retake the README's picture of the console (needs Chromium)
	CI=true $(GO) test -tags manual ./test -count=1 -run '^TestScreenshot$$' -screenshot "$(CURDIR)/docs/console.png"

gallery: ## Picture every page, theme and width in bin/gallery (needs Chromium)
	mkdir -p bin/gallery
	CI=true $(GO) test -tags manual ./test -count=1 -run '^TestGallery$$' -gallery "$(CURDIR)/bin/gallery"

install: ## Install aether in GOBIN, by default ~/go/bin
	$(GO) install ./cmd/aether

dist: ## Build archives and .debs in dist; PLATFORMS=linux/amd64 narrows it
	GOOS= GOARCH= $(GO) -C packaging/dist run . -go '$(GO)' -out '$(DIST)' -platforms '$(PLATFORMS)' -version '$(VERSION)' -maintainer "$$MAINTAINER"

bench: build ## Measure Aether beside NATS over a matrix of loads, in 11 minutes; ARGS=--help shows how to pick
	cd bench && $(GO) run . --aether ../bin/aether $(ARGS)

benchmark: bench ## The same as bench

bench-report: ## Print the tables and redraw the charts of docs/performance/results.json
	@cd bench && $(GO) run . --from ../docs/performance/results.json --out ../docs/performance $(ARGS)

benchmark-charts: bench-report

bench-archive: build ## Measure replay beside JetStream, the cost of recording, and seeks in 5 GB (needs 8 GB of disk)
	cd bench && $(GO) run . archive --aether ../bin/aether $(ARGS)

bench-gateways: build ## Measure NATS and MQTT clients on Aether, beside NATS and Mosquitto (needs mosquitto)
	cd bench && $(GO) run . gateways --aether ../bin/aether $(ARGS)

bench-recovery: ## Time the replacement of a process, a container, a leader and a host (Linux; needs root and Docker)
	$(GO) test ./test -run '^$$' -bench 'Recovery$$' -benchtime 9x -timeout 20m

bench-trust: ## Measure the mesh over plain TCP, TLS and tsnet (Linux; needs root)
	$(GO) test -tags manual ./test -run '^$$' -bench 'Trust$$' -benchtime 5x -timeout 20m

bench-cluster: ## Measure a replicated service beside bare Raft, and the time to a new leader
	$(GO) run ./node/cluster/internal/bench $(ARGS)

bench-console: ## Measure what 20 open tabs of the console cost in throughput
	$(GO) test ./test -run '^$$' -bench TwentyTabs -benchtime 30x -timeout 20m

bench-scale: ## Measure large journals, many clients and idling (Linux; needs 8 GB of disk)
	$(GO) test ./test -run '^$$' -bench 'Scale/$(ARGS)' -benchtime 1x -timeout 30m
