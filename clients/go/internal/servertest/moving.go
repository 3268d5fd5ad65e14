package servertest

import (
	"strconv"
	"strings"
	"testing"
)

// StartMoving begins to move a key's slot to the other primary, and migrates that key alone.
func (top *Topology) StartMoving(t testing.TB, key string) {
	slot, source, target := top.route(t, key)
	target.Expect(t, "CLUSTER SETSLOT "+slot+" IMPORTING "+source.Call("CLUSTER MYID"), "OK")
	source.Expect(t, "CLUSTER SETSLOT "+slot+" MIGRATING "+target.Call("CLUSTER MYID"), "OK")
	source.migrate(key, target)
}

// FinishMoving migrates the slot's other keys, and gives it to the other primary.
func (top *Topology) FinishMoving(t testing.TB, key string) {
	slot, source, target := top.route(t, key)
	for other := range strings.FieldsSeq(source.Call("CLUSTER GETKEYSINSLOT " + slot + " 1000")) {
		source.migrate(other, target)
	}
	for _, node := range []*Server{target, source} {
		node.Expect(t, "CLUSTER SETSLOT "+slot+" NODE "+target.Call("CLUSTER MYID"), "OK")
	}
}

// route returns the key's slot, the primary that had it at first, and the other.
func (top *Topology) route(t testing.TB, key string) (slot string, source, target *Server) {
	slot = top.Primaries[0].Call("CLUSTER KEYSLOT " + key)
	n, err := strconv.Atoi(slot)
	Check(t, err)
	return slot, top.Primaries[n/8192], top.Primaries[1-n/8192]
}

func (s *Server) migrate(key string, target *Server) {
	s.Call("MIGRATE 127.0.0.1 " + target.Port + " " + key + " 0 60000")
}
