# The end-to-end tests and the demo. See docs/testing.md.

RUN ?= .
# The tests mostly wait for controllers, so more of them run at once than there are cores.
E2E_PARALLEL ?= 8

# The tests that `make test` leaves to `make test-full`. All that need the second management cluster, with the kubeadm
# providers, are among them, so that `make test` never starts it. Begin the name of any other long one with TestLong.
WITH_KUBEADM := Kubeadm|Job|UpdateMachine|InPlaceHooks|WarningsName
SLOW := ^Test(Long|Fault|Leader|Limit|Memory|Chart|Install|Older|$(WITH_KUBEADM))

.PHONY: demo test-e2e test-e2e-quick test-tsan build/demo

# `go build -v` names each package that it compiles. This counts them instead, and lets every other line through.
# Debian's awk would hold its input back until a buffer is full.
COUNT_PACKAGES := while IFS= read -r line; do \
    if [[ $$line == *[\ :]* ]]; then echo "$$line"; elif ((++count % 50 == 0)); then echo "  GO $$count packages"; fi; done

build/demo: private SHELL := bash
build/demo:
	@command -v go >/dev/null || { echo "The demo and the end-to-end tests need Go 1.26 or later on PATH."; exit 1; }
	@set -o pipefail; go -C test/e2e build -v -buildvcs=false -o $(abspath $@) ./demo 2>&1 | $(COUNT_PACKAGES)

# The builds are not prerequisites, which `make -j` would start before setup has installed their libraries.
demo: setup
	@$(MAKE) --no-print-directory -s -j$$(nproc) build/capstan build/demo
	@CAPSTAN_BIN=$(abspath build/capstan) build/demo $(if $(filter-out 0,$(KEEP)),-keep)

# GLib's slice allocator would hide leaks from ASan, and hands memory between threads behind locks that TSan cannot see.
# The tests of the chart's memory limit and of steady memory always drive build/capstan.
# GOGC spends memory to save CPU time, in the tests' own process and in every server that they start.
test-e2e test-e2e-quick: TESTED := $(SANITIZED)
test-e2e-quick: SKIP := $(SLOW)
test-tsan: TESTED := $(THREAD_SANITIZED)
test-e2e test-e2e-quick test-tsan: setup
	@$(MAKE) --no-print-directory -s $(TESTED) build/capstan build/demo
	GOGC=300 G_SLICE=always-malloc CAPSTAN_BIN=$(abspath $(TESTED)) \
	    go -C test/e2e test -v -count=1 -timeout=60m -parallel=$(E2E_PARALLEL) -run='$(value RUN)' -skip='$(SKIP)' .
