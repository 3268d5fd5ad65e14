# The Go client.

STATICCHECK := go run honnef.co/go/tools/cmd/staticcheck@v0.8.2
# The same for vet and for every test, so that each package is compiled once. Whatever imports
# go-redis takes seconds to compile, and half as long unoptimised.
GO_TEST_FLAGS := -race -trimpath -buildvcs=false -ldflags=-w '-gcflags=all=-N -l -dwarf=false'

.PHONY: test-go lint-go lint-go-all bench-go go-tools

go-tools:
	@scripts/need.sh go cc git openssl

test-go bench-go: export GUARD_MODULE ?= $(MODULE)
test-go lint-go: export GOFLAGS = $(GO_TEST_FLAGS)

# The tests mostly wait for servers, so more run at once than there are cores.
test-go: build go-tools ## Test the Go client, under the race detector
	go -C clients/go test -vet=off -count=1 -parallel 16 -p 4 ./...

lint-go: go-tools ## Lint the Go client
	! gofmt -l clients/go | grep .
	go -C clients/go vet ./...

lint-go-all: lint-go ## The same, and staticcheck, which takes minutes to compile
	set -e; for folder in clients/go tests/languages; do (cd $$folder && $(STATICCHECK) ./...); done

bench-go: build go-tools ## Measure the Go client's hits against go-redis's GET
	go -C clients/go test -run '^$$' -bench Hits -benchtime 1x .
