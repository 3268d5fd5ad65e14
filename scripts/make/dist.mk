# Installing and packaging. Each starts from the tree that scripts/install.sh lays out.

PREFIX ?= /usr/local
DIST ?= dist

.PHONY: install uninstall dist test-install

# Under sudo there is seldom a cargo, and `make build cli` has been run before.
install: $(if $(shell command -v cargo),build cli) ## Install the module and the command (PREFIX=/usr/local)
	scripts/install.sh '$(MODULE)' '$(CLI)' '$(DESTDIR)$(PREFIX)'

uninstall: ## Remove what `make install` put under PREFIX
	rm -f '$(DESTDIR)$(PREFIX)/lib/redis/modules/$(LIBRARY)' '$(DESTDIR)$(PREFIX)/bin/redis-guard'
	rm -f '$(DESTDIR)$(PREFIX)/lib/systemd/system/redis-guard-follow.service'
	rm -rf '$(DESTDIR)$(PREFIX)/share/redis-guard'
	rm -f '$(DESTDIR)$(PREFIX)/share/bash-completion/completions/redis-guard'
	rm -f '$(DESTDIR)$(PREFIX)/share/fish/vendor_completions.d/redis-guard.fish'
	rm -f '$(DESTDIR)$(PREFIX)/share/zsh/'*/_redis-guard

dist: build cli ## Build a tarball and a .deb into dist/
	@scripts/need.sh dpkg-shlibdeps
	scripts/dist.sh '$(MODULE)' '$(CLI)' '$(DIST)'

test-install: build cli ## Test the tarball, the .deb, and `make install` from a clone of HEAD
	@scripts/need.sh dpkg-shlibdeps git redis-cli systemd-analyze
	scripts/test-install.sh '$(TARGET_DIR)'
