CLI := $(TARGET_DIR)/release/redis-guard
DASHBOARD := crates/cli/dashboard
DASHBOARD_PACKAGES := $(DASHBOARD)/node_modules/.package-lock.json

.PHONY: cli test-dashboard lint-dashboard screenshot bench-load

cli: tools ## Build the redis-guard command into target/release
	cargo build --locked --release --package redis-guard-cli

%/node_modules/.package-lock.json: %/package-lock.json
	@scripts/need.sh node npm
	npm --prefix $* ci --no-audit --no-fund

test-dashboard screenshot: export GUARD_CLI ?= $(CLI)
test-dashboard screenshot: export GUARD_MODULE ?= $(MODULE)

test-dashboard: build cli $(DASHBOARD_PACKAGES) ## Test the dashboard, the terminal views, the alert rules and the Grafana queries
	@scripts/need.sh chromium postgres prometheus promtool tmux
	promtool test rules deploy/alerts.test.yml
	npm --prefix $(DASHBOARD) test

lint-dashboard: $(DASHBOARD_PACKAGES)
	@scripts/need.sh promtool
	promtool check rules deploy/alerts.yml
	npm --prefix $(DASHBOARD) run lint

screenshot: build cli $(DASHBOARD_PACKAGES) ## Take the dashboard's screenshot for the docs
	@scripts/need.sh chromium
	node $(DASHBOARD)/test/screenshot.js docs/images/dashboard.png

bench-load: build cli ## Measure the speed and memory of redis-guard load
	@scripts/need.sh redis-cli /usr/bin/time
	scripts/bench-load.sh $(CLI) $(MODULE)
