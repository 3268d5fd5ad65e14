# The checks behind docs/reliability.md.

SERVERS ?= redis-7.0 redis-7.2 redis-8.8 valkey-9.1
FUZZ_TARGETS := arguments codec policies
FUZZ_SECONDS ?= 120
# With --workspace, these are the test programs that `make test` has already built.
TEST_RELEASE_MODULE := env GUARD_MODULE=$(MODULE) cargo test --locked --workspace
# All but what needs a fast server: millions of ids, crowds and rates.
VALGRIND_TESTS := reading:: writing:: invalidation:: locks:: waiting:: filters:: transactions:: \
	persistence:: replication::

.PHONY: test-matrix soak fuzz valgrind

test-matrix: build ## Run the server suite on Redis 7.0, 7.2, 8.8 and Valkey 9.1 (SERVERS picks some)
	@set -e; for name in $(SERVERS); do \
		server=$$(scripts/servers.sh $$name); \
		$$server --version; \
		REDIS_SERVER=$$server $(TEST_RELEASE_MODULE) --quiet --test server --test faults --test damage; \
	done
	server=$$(scripts/servers.sh redis-6.2) && \
		REDIS_SERVER=$$server $(TEST_RELEASE_MODULE) --quiet --test damage -- --ignored old_server

soak: build ## Run ten minutes of load and faults, with 10,000 waiters (SEED=1)
	$(TEST_RELEASE_MODULE) --test faults -- --ignored --nocapture soak

fuzz: ## Fuzz the argument parser, the stored codec and policies (FUZZ_SECONDS each)
	@cargo +nightly fuzz --version || { \
		echo 'This needs: rustup toolchain install nightly && cargo install cargo-fuzz' >&2; exit 1; }
	@set -e; for target in $(FUZZ_TARGETS); do \
		mkdir -p fuzz/corpus/$$target; \
		cargo +nightly fuzz run --sanitizer none --release --debug-assertions $$target \
			fuzz/corpus/$$target fuzz/seeds/$$target -- \
			-max_total_time=$(FUZZ_SECONDS) -timeout=10 -use_value_profile=1 -print_final_stats=1; \
	done

valgrind: build ## Run the core of the server suite under valgrind
	@scripts/need.sh valgrind
	scripts/valgrind.sh $(TARGET_DIR)/valgrind $(TEST_RELEASE_MODULE) --test server -- $(VALGRIND_TESTS)
