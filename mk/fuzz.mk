# libFuzzer targets for everything that reads outside bytes. See docs/testing.md.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 300
FUZZ ?= $(patsubst test/fuzz/%_fuzz.c,%,$(wildcard test/fuzz/*_fuzz.c))

.PHONY: fuzz fuzz-brief

$(eval $(call flavour,build/fuzz,$$(FUZZ_CC),$$(ASAN) -fsanitize=fuzzer-no-link))

build/fuzz/%_fuzz: build/fuzz/obj/test/fuzz/%_fuzz.o build/fuzz/libcapstan.a
	@$(FUZZ_CC) -pthread $(ASAN) -fsanitize=fuzzer $^ $(LIBRARY_LIBS) -o $@

fuzz/%: build/fuzz/%_fuzz
	@test/fuzz/run.sh $* $(FUZZ_SECONDS)

fuzz: setup
	@$(MAKE) --no-print-directory -j$$(nproc) $(FUZZ:%=fuzz/%)

fuzz-brief:
	@$(MAKE) --no-print-directory fuzz FUZZ_SECONDS=5
