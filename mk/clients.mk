# Everything that is not Rust: the Java client, the examples, the dashboard and the alert rules.

MAVEN := mvn --batch-mode --no-transfer-progress --file clients/pom.xml
JAVA_CLIENT := $(MAVEN) --projects java
STARTER := $(MAVEN) --projects spring-boot-starter --also-make
# The starter is compiled against the oldest, and those classes must work with these.
LATER_BOOTS := 3.4.10 3.5.6
VENV := examples/python/.venv

.PHONY: test-clients test-java test-examples lint-clients java-tools example-tools

test-clients: test-java test-example-spring test-examples test-dashboard ## Test all that is not Rust

java-tools:
	@scripts/need.sh javac mvn openssl

example-tools: $(VENV)/installed examples/node/node_modules/.package-lock.json
	@scripts/need.sh go

$(VENV)/installed: examples/python/requirements.txt
	@scripts/need.sh python3
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

test-java test-examples: export GUARD_MODULE ?= $(MODULE)

test-java: build java-tools ## Test the Java client, and the starter on each Spring Boot
	$(STARTER) test
	@set -e; for boot in $(LATER_BOOTS); do \
		$(STARTER) test -Dboot.version=$$boot -Dgroups=boot -Dmaven.main.skip; \
	done

test-examples: build example-tools ## Test the Python, Node.js and Go examples
	cd examples/python && .venv/bin/pytest --quiet
	npm --prefix examples/node test
	cd examples/go && go test -count=1 ./...

lint-clients: lint-spring example-tools lint-dashboard ## Lint and type-check all that is not Rust
	cd examples/python && .venv/bin/ruff check && .venv/bin/ruff format --check && .venv/bin/mypy
	npm --prefix examples/node run lint
	cd examples/go && go vet ./...
	! gofmt -l examples/go | grep .
