# Set-up, unit tests and linters.

.PHONY: setup test test-full test-unit lint lint-format lint-strict lint-tidy lint-layers lint-go lint-shell format

setup:
	@scripts/setup.sh

# Each test/unit/*_test.c is a program; the other files there are helpers that all of them may use.
UNIT_TESTS := $(patsubst test/unit/%.c,build/asan/unit/%,$(wildcard test/unit/*_test.c))
UNIT_HELPERS := $(patsubst %.c,build/asan/obj/%.o,$(filter-out %_test.c,$(wildcard test/unit/*.c)))

build/asan/unit/%: build/asan/obj/test/unit/%.o $(UNIT_HELPERS) build/asan/libcapstan.a
	@mkdir -p $(@D)
	@$(CC) -pthread $(ASAN) $^ $(LIBRARY_LIBS) -lcmocka -o $@

# They run side by side, in the order of these prerequisites, and each one's output stays together.
test-unit: build/simulation_test build/asan/simulation_test build/fleet_test build/asan/fleet_test $(UNIT_TESTS)
	@$(MAKE) --no-print-directory --keep-going --output-sync $(^:%=run/%)

run/%:
	@G_SLICE=always-malloc $*

test: setup
	@MAKE='$(MAKE)' scripts/test.sh test-unit test-e2e-quick

test-full: setup
	@MAKE='$(MAKE)' scripts/test.sh test-unit test-e2e

C_FILES = $(shell find src include test -name '*.[ch]')
TIDY_FILES ?= $(filter %.c,$(C_FILES))

lint: setup
	@$(MAKE) --no-print-directory -j$$(nproc) lint-format lint-strict lint-layers lint-shell lint-go lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

format:
	@clang-format -i $(C_FILES)

$(eval $(call flavour,build/strict,$$(CC),$$(HARDENING) -O2 -Werror))
lint-strict: build/strict/libcapstan.a build/strict/obj/src/cli/main.o

lint-tidy: $(TIDY_FILES:%=tidy/%)

tidy/%: $(GENERATED)
	@echo "  TIDY $*"
	@clang-tidy --quiet $* -- $(BASE_CFLAGS) -fno-caret-diagnostics

lint-layers: lint-strict
	@scripts/check-layers.sh

lint-go:
	@unformatted=$$(gofmt -l test); [ -z "$$unformatted" ] || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	@for module in test/*/go.mod; do (cd "$${module%/go.mod}" && go vet ./...) || exit 1; done

lint-shell:
	@shellcheck .ci/run $$(find . -name '*.sh' -not -path './build/*' -not -path './dist/*')
