# The simulation in test/sim. Its objects come before the library, so that they take the API client's place.
#
#   make simulate HISTORIES=100000 FROM=1   that many histories, from that seed
#   make simulate SEED=42                   one history, with its timeline

.PHONY: simulate

SIMULATION_SOURCES := $(wildcard test/sim/*.c)
SIMULATION_LIBS = -Wl,--wrap=clock_now_ms,--wrap=clock_monotonic_ms,--wrap=yaml_to_json $(LIBRARY_LIBS) -lcmocka

# The sanitizers make it many times slower, so it runs its thousands of histories without them.
build/simulation_test: $(SIMULATION_SOURCES:%.c=build/obj/%.o) build/libcapstan.a
	@$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ $(SIMULATION_LIBS) -o $@

build/asan/simulation_test: $(SIMULATION_SOURCES:%.c=build/asan/obj/%.o) build/asan/libcapstan.a
	@$(CC) -pthread $(ASAN) $^ $(SIMULATION_LIBS) -o $@

simulate: build/simulation_test
	@SEED='$(SEED)' FROM='$(FROM)' HISTORIES='$(HISTORIES)' TIMELINE='$(TIMELINE)' $<
