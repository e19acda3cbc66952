# The simulation of a fleet under a RolloutPolicy, in test/sim/fleet. It takes the variables that `make simulate` does.

.PHONY: simulate-fleet

FLEET_SOURCES := $(wildcard test/sim/fleet/*.c) test/sim/schedule.c test/sim/json_patch.c
FLEET_WRAPPED := clock_now_ms clock_monotonic_ms api_get api_list api_call api_interrupted queue_add recorder_add \
    config_cache_lock config_cache_unlock
FLEET_LIBS = $(FLEET_WRAPPED:%=-Wl,--wrap=%) $(LIBRARY_LIBS) -lcmocka

build/fleet_test: $(FLEET_SOURCES:%.c=build/obj/%.o) build/libcapstan.a
	@$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ $(FLEET_LIBS) -o $@

build/asan/fleet_test: $(FLEET_SOURCES:%.c=build/asan/obj/%.o) build/asan/libcapstan.a
	@$(CC) -pthread $(ASAN) $^ $(FLEET_LIBS) -o $@

simulate-fleet: build/fleet_test
	@SEED='$(SEED)' FROM='$(FROM)' HISTORIES='$(HISTORIES)' $<
