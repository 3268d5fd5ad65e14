# Everything that is not Rust: the Java client here, and the other parts from their own files.

MAVEN := mvn --batch-mode --no-transfer-progress --file clients/pom.xml
JAVA_CLIENT := $(MAVEN) --projects java
STARTER := $(MAVEN) --projects spring-boot-starter --also-make
# The starter is compiled against the oldest, and those classes must work with these.
LATER_BOOTS := 3.4.10 3.5.6

.PHONY: test-clients test-java lint-clients java-tools

test-clients: test-java test-example-spring test-python test-go test-node test-languages test-dashboard ## Test all that is not Rust

java-tools:
	@scripts/need.sh javac mvn openssl

test-java: export GUARD_MODULE ?= $(MODULE)

test-java: build java-tools ## Test the Java client, and the starter on each Spring Boot
	$(STARTER) test
	@set -e; for boot in $(LATER_BOOTS); do \
		$(STARTER) test -Dboot.version=$$boot -Dgroups=boot -Dmaven.main.skip; \
	done

lint-clients: lint-spring lint-python lint-go lint-node lint-languages lint-dashboard ## Lint and type-check all that is not Rust
