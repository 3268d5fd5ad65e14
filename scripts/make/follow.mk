# The follower on other databases than the system's PostgreSQL, which `make test` covers.

DATABASES ?= postgresql mariadb mysql-8.4 mysql-9.6

.PHONY: test-follow test-follow-alerts bench-follow bench-barriers

test-follow: build ## Test the follower on each database (DATABASES and TESTS pick some; SEED and ROUNDS vary its faults)
	scripts/databases.sh '$(DATABASES)' $(TEST_RELEASE_MODULE) --quiet --test follow $(TESTS)

test-follow-alerts:
	@scripts/need.sh promtool
	promtool test rules deploy/follow-alerts.test.yml

bench-follow: build cli ## Measure the follower's latency, rate and memory (DATABASES and PARTS pick some)
	GUARD_MODULE=$(MODULE) GUARD_CLI=$(CLI) scripts/databases.sh '$(DATABASES)' \
		cargo run --locked --quiet --package test-databases --example bench-follow -- $(PARTS)

WORKERS_VENV := $(TARGET_DIR)/workers-venv

$(WORKERS_VENV)/bin/gunicorn:
	@scripts/need.sh python3
	python3 -m venv $(WORKERS_VENV)
	$(WORKERS_VENV)/bin/pip install --quiet 'django==5.2.*' gunicorn hiredis 'psycopg[binary]' pymysql --editable clients/python

bench-barriers: build cli $(WORKERS_VENV)/bin/gunicorn ## Measure barriers, floods and consistent reads (DATABASES and PARTS pick some)
	GUARD_MODULE=$(MODULE) GUARD_CLI=$(CLI) GUNICORN=$(WORKERS_VENV)/bin/gunicorn scripts/databases.sh '$(DATABASES)' \
		cargo run --locked --release --quiet --package drill --bin bench-barriers -- $(PARTS)
