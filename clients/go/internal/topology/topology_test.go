package topology

import (
	"slices"
	"testing"
)

func TestEveryPrimaryThatCanHoldAKeyIsListed(t *testing.T) {
	const nodes = `a 10.0.0.1:1@11 myself,master - 0 0 1 connected 0-99
b ::1:2@12,b.example,shard-id=x master - 0 0 2 connected
c 10.0.0.3:3@13,,tls-port=0 master,fail - 0 0 3 disconnected 100
d :4@14 master,fail? - 0 0 4 disconnected
e 10.0.0.5:5@15 master,fail - 0 0 5 disconnected
f :0@0 master,noaddr - 0 0 6 disconnected
g 10.0.0.7:7@17 slave a 0 0 1 connected
h 10.0.0.8:8@18 handshake - 0 0 0 connected
`
	for origin, want := range map[string][]string{
		"127.0.0.1:1": {"10.0.0.1:1", "[::1]:2", "10.0.0.3:3", "127.0.0.1:4"},
		"a.example:1": {"10.0.0.1:1", "b.example:2", "10.0.0.3:3", "a.example:4"},
	} {
		var got []string
		for _, node := range Parse(nodes) {
			got = append(got, node.Address(origin))
		}
		if !slices.Equal(got, want) {
			t.Errorf("through %s: got %v, want %v", origin, got, want)
		}
	}
}
