package redisguard_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"example.com/redisguard/internal/keyspace"
	"example.com/redisguard/internal/servertest"
)

func TestShardsAgreeWithTheSharedVectors(t *testing.T) {
	vectors, err := os.ReadFile("../../tests/fixtures/shard-vectors.tsv")
	check(t, err)
	for line := range strings.SplitSeq(strings.TrimSuffix(string(vectors), "\n"), "\n") {
		fields := strings.Split(line, "\t")
		shards, err := strconv.Atoi(fields[1])
		check(t, err)
		space := keyspace.New("order:", 0, "", shards)
		if got, want := space.Key(fields[0]), "order:{"+fields[2]+"}:"+fields[0]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSlotsAgreeWithTheServer(t *testing.T) {
	server := servertest.Start(t, "--cluster-enabled", "yes", "--cluster-port", servertest.FreePort())
	for _, key := range []string{"order:1", "a{b}c", "a{}{b}", "{{a}}", "a{b", "a}b{c}", "订单:{3}:一"} {
		server.Expect(t, "CLUSTER KEYSLOT "+key, strconv.Itoa(keyspace.Slot(key)))
	}
}

func TestAHashTagInAPrefixCanPartAKeyFromItsFilter(t *testing.T) {
	if !keyspace.New("order:", 0, "orders", 4).SharesSlot || keyspace.New("{shop}:order:", 0, "orders", 4).SharesSlot {
		t.Error("SharesSlot is wrong")
	}
}
