# The checks behind docs/reliability.md.

.PHONY: soak

soak: build ## Run ten minutes of load and faults, with 10,000 waiters (SEED=1)
	ulimit -n 12000 && GUARD_MODULE=$(MODULE) cargo test --locked --package redis-guard --test faults \
		-- --ignored --nocapture soak
