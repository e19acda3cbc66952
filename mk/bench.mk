# Benchmarks and the soak; docs/performance.md explains them. `make bench BENCH='-clusters 100 -crowds 100'` is a quick look.

.PHONY: bench soak bench-programs

bench-programs: setup
	@$(MAKE) --no-print-directory -j$$(nproc) build/capstan
	go -C test/bench build -buildvcs=false -o $(CURDIR)/build/bench/ . ./baseline
	go -C test/e2e/nodes/programs/etcd build -buildvcs=false -o $(CURDIR)/build/bench/etcd go.etcd.io/etcd/server/v3

bench: bench-programs
	@build/bench/bench $(BENCH)

soak: bench-programs
	@build/bench/bench -soak
