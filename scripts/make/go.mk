# The Go client.

STATICCHECK := go run honnef.co/go/tools/cmd/staticcheck@v0.8.2
# The same for vet and for every test, so that each package is compiled once. Whatever imports
# go-redis takes seconds to compile, and half as long unoptimised.
GO_TEST_FLAGS := -race -trimpath -buildvcs=false -ldflags=-w '-gcflags=all=-N -l -dwarf=false'

.PHONY: test-go test-go-all lint-go lint-go-all bench-go go-tools

go-tools:
	@scripts/need.sh go cc git openssl

test-go test-go-all bench-go: export GUARD_MODULE ?= $(MODULE)
test-go test-go-all lint-go: export GOFLAGS = $(GO_TEST_FLAGS)

# The tests mostly wait for servers, so more run at once than there are cores.
test-go: build go-tools ## Test the Go client, under the race detector
	go -C clients/go test -vet=off -count=1 -parallel 16 -p 4 ./...
	go -C clients/go/redisguardotel test -vet=off -count=1 ./...

test-go-all: test-go ## The same, and with real database drivers and codecs
	go -C clients/go/peers test -count=1 ./...

lint-go: go-tools ## Lint the Go client
	! gofmt -l clients/go | grep .
	go -C clients/go vet ./...
	go -C clients/go/redisguardotel vet ./...

lint-go-all: lint-go ## The same, and staticcheck, which takes minutes to compile
	set -e; for folder in clients/go clients/go/redisguardotel clients/go/peers tests/languages; do (cd $$folder && $(STATICCHECK) ./...); done

bench-go: build go-tools ## Measure the Go client's hits against go-redis's GET and go-redis/cache
	go -C clients/go test -run '^$$' -bench Hits -benchtime 1x .
	go -C clients/go/peers test -run '^$$' -bench LocalHits -benchtime 1x .
