# The demo and the tests on nodes that really boot. See docs/testing.md.

.PHONY: demo-nodes test-nodes nodes-setup

# In this order, so that a machine that cannot run nodes hears so before anything is installed or built.
nodes-setup: private SHELL := bash
nodes-setup:
	@test/e2e/nodes/lab/preflight.sh
	@scripts/setup.sh
	@$(if $(CAPSTAN_BIN),,$(MAKE) --no-print-directory -s -j$$(nproc) build/capstan)
	@set -o pipefail; go -C test/e2e build -v -buildvcs=false -o $(abspath build/demo-nodes) ./nodes/demo 2>&1 | $(COUNT_PACKAGES)

NODES_TESTED = $(abspath $(or $(CAPSTAN_BIN),build/capstan))

demo-nodes: nodes-setup
	@CAPSTAN_BIN=$(NODES_TESTED) build/demo-nodes $(if $(filter-out 0,$(KEEP)),-keep)

# The tests take turns by the size of their clusters, so Go need not limit them.
test-nodes: nodes-setup
	CAPSTAN_BIN=$(NODES_TESTED) go -C test/e2e/nodes test -v -count=1 -timeout=3h -parallel=64 -run='$(value RUN)'
