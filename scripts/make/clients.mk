# Everything that is not Rust: the Java client here, and the other parts from their own files.

MAVEN := mvn --batch-mode --no-transfer-progress --file clients/pom.xml
JAVA_CLIENT := $(MAVEN) --projects java
STARTER := $(MAVEN) --projects spring-boot-starter --also-make
NEWEST_LETTUCE := -Dlettuce.version=7.8.0.RELEASE -Dmaven.main.skip
# The starter is compiled against the oldest, and those classes must work with each of these.
BOOTS ?= 3.5.16 4.2.1
# Boot 4 is tested on this Java, and Boot 3 on the system's.
JAVA_25 ?= $(firstword $(wildcard /usr/lib/jvm/*-25-*/bin/java) $(TARGET_DIR)/java-25/bin/java)

.PHONY: test-clients test-java test-java-releases lint-clients java-tools

test-clients: test-java test-example-spring test-python test-go test-node test-languages test-dashboard ## Test all that is not Rust

java-tools:
	@scripts/need.sh javac mvn openssl

$(TARGET_DIR)/java-25/bin/java:
	micromamba create --yes --quiet --prefix $(TARGET_DIR)/java-25 --override-channels --channel conda-forge openjdk=25

test-java test-java-releases: export GUARD_MODULE ?= $(MODULE)

# With `package`, the starter's tests get the client's shaded jar.
test-java: build java-tools $(JAVA_25) ## Test the Java client, and the starter on Spring Boot (BOOTS picks its releases)
	$(JAVA_CLIENT) test $(CLIENT_OPTIONS)
	$(JAVA_CLIENT) test $(NEWEST_LETTUCE) '-Dtest=AclTest,ClusterTest'
	$(STARTER) --quiet package -Dmaven.test.skip
	@set -e; for boot in $(BOOTS); do \
		case $$boot in 4.*) options="-Pboot4 -Djvm=$(JAVA_25)" ;; *) options= ;; esac; \
		rm -rf clients/spring-boot-starter/target/test-classes; \
		$(STARTER) package -Dboot.version=$$boot -Dgroups=boot -Dmaven.main.skip $$options; \
	done

test-java-releases: java-tools
	$(JAVA_CLIENT) --quiet compile
	$(MAKE) test-java BOOTS='3.3.13 3.4.13 4.0.10 4.1.3' CLIENT_OPTIONS='$(NEWEST_LETTUCE)'

lint-clients: lint-spring lint-python lint-go lint-node lint-languages lint-dashboard ## Lint and type-check all that is not Rust
