# The end-to-end tests and the demo. See docs/testing.md.

RUN ?= .
# The tests mostly wait for controllers, so more of them run at once than there are cores.
E2E_PARALLEL ?= 8

.PHONY: demo test-e2e

demo: setup
	@$(MAKE) --no-print-directory build/capstan
	@echo "Building the demo; the first run downloads and compiles Cluster API, which takes several minutes."
	@go -C test/e2e build -buildvcs=false -o $(abspath build/demo) ./demo
	@CAPSTAN_BIN=$(abspath build/capstan) build/demo $(if $(KEEP),-keep)

test-e2e: setup $(SANITIZED)
	CAPSTAN_BIN=$(abspath $(SANITIZED)) go -C test/e2e test -v -count=1 -timeout=60m -parallel=$(E2E_PARALLEL) -run='$(value RUN)' .

# GLib's slice allocator hands memory between threads behind locks that TSan cannot see.
.PHONY: test-tsan
test-tsan: setup $(THREAD_SANITIZED)
	G_SLICE=always-malloc CAPSTAN_BIN=$(abspath $(THREAD_SANITIZED)) go -C test/e2e test -v -count=1 -timeout=60m -parallel=$(E2E_PARALLEL) -run='$(value RUN)' .
