package values

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// complaint is "" for a value that survives JSON.
func complaint[V any](value V) string {
	var back V
	data, err := EncodeJSON(value)
	if err == nil {
		err = DecodeJSON(data, &back)
	}
	if err != nil {
		return err.Error()
	}
	if d := Compare(&value, &back); d != nil {
		return d.Error()
	}
	return ""
}

type (
	object = map[string]any
	secret struct {
		Name  string
		token string
	}
	excluded struct {
		Parent *excluded `json:"-"`
		memo   int       `json:"-"`
		Lock   sync.Mutex
	}
	// byID is equal to much that it is not.
	byID struct {
		ID   int
		note string
	}
	stamped struct {
		time.Time
		Author string
	}
	left     struct{ ID int }
	right    struct{ ID int }
	clashing struct {
		left
		right
	}
)

func (b byID) Equal(other byID) bool { return b.ID == other.ID }

func TestWhatLosesNothingIsStored(t *testing.T) {
	locked := &excluded{memo: 1}
	locked.Parent = locked
	locked.Lock.Lock()
	huge := new(big.Int).Lsh(big.NewInt(3), 200)
	for i, got := range []string{
		complaint(time.Now()),
		complaint(time.Now().In(time.FixedZone("IST", 19800))),
		complaint(map[time.Time]int{time.Now(): 1}),
		complaint(locked),
		complaint(secret{Name: "Ada"}),
		complaint(object{"id": 7, "ratio": float32(0.1), "tags": []string{"a"}, "name": new("x"), "none": (*int)(nil), "in": map[string]int{"a": 1}}),
		complaint([]any{int64(math.MinInt64), uint64(math.MaxUint64), huge, 1e18, 1e300, json.Number("1.50")}),
		complaint(huge), complaint(new(big.Int).Sub(huge, huge)), complaint(big.NewRat(1, 3)), complaint(big.NewFloat(1.5)),
		complaint(net.IP{10, 0, 0, 1}), complaint(netip.MustParseAddr("fe80::1%eth0")),
		complaint([]json.RawMessage{[]byte(`{"a": "<b>"}`), nil}),
		complaint(struct {
			Items []int `json:",omitempty"`
		}{[]int{}}),
	} {
		if got != "" {
			t.Errorf("%d: %s", i, got)
		}
	}
}

func TestALossIsNamedByItsPathAndNotByItsValue(t *testing.T) {
	for _, it := range [][2]string{
		{complaint([]secret{{}, {token: "hunter2"}}), "value[1].token is lost"},
		{complaint(byID{1, "hunter2"}), "value.note is lost"},
		{complaint(stamped{time.Now(), "hunter2"}), "value.Author is lost"},
		{complaint(clashing{left{1}, right{2}}), "value.left is lost"},
		{complaint(object{"at": time.Now()}), `value["at"] is a time.Time, and comes back as a string`},
		{complaint(object{"key": []byte("hunter2")}), `value["key"] is a []uint8`},
		{complaint(struct{ Any any }{left{1}}), "value.Any is a values.left"},
		{complaint[any](map[int]int{1: 1}), "value is a map[int]int"},
		{complaint(struct{ Err error }{net.ErrClosed}), ".Err"},
		{complaint(object{"n": json.Number("0.12345678901234567890123")}), `value["n"] is changed`},
		{complaint([]string{"hunter2\xff"}), "value[0] is changed"},
		{complaint(map[string]int{"\xff": 1}), `value["\xff"] is lost`},
		{complaint(struct{ Price *big.Float }{big.NewFloat(0.1)}), "value.Price is changed"},
		{complaint(time.Now().In(time.FixedZone("LMT", 3601))), "value is changed"},
		{complaint(object{"scores": []float64{1, math.NaN()}}), `value["scores"][1]: json: unsupported`},
	} {
		if got, want := it[0], it[1]; !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCyclesAreComparedOnce(t *testing.T) {
	type ring struct {
		Next *ring
		N    int
	}
	first, second := &ring{N: 1}, &ring{N: 1}
	first.Next, second.Next = first, second
	if d := Compare(&first, &second); d != nil {
		t.Error(d)
	}
	if second.N = 2; Compare(&first, &second) == nil {
		t.Error("a change went unseen")
	}
}

type (
	inner struct{ Bytes []byte }
	tree  struct {
		inner
		ID       int64
		At       time.Time
		Extra    any
		Pair     [2]*string
		Children []*tree
		ByName   map[string]tree
		hidden   int
	}
)

// randomData has only the types that DecodeJSON gives.
func randomData(r *rand.Rand, depth int) any {
	switch r.IntN(6 + 2*min(depth, 1)) {
	case 0:
		return r.NormFloat64()
	case 1:
		return (largestExact + 1 + r.Int64N(1<<r.IntN(63))) * int64(1-2*r.IntN(2))
	case 2:
		return r.Uint64() | 1<<63
	case 3:
		return strconv.Itoa(r.Int())
	case 4:
		return float64(r.Int64N(largestExact + 1))
	case 5:
		return new(big.Int).Lsh(big.NewInt(1+r.Int64N(99)), 64)
	case 6:
		return []any{randomData(r, depth-1), nil, true}
	}
	return object{"a": randomData(r, depth-1), "b": randomData(r, depth-1)}
}

// randomTree adds each node to all.
func randomTree(r *rand.Rand, depth int, all *[]*tree) *tree {
	node := &tree{
		inner: inner{[]byte{byte(r.Int())}}, ID: r.Int64(), At: time.Unix(r.Int64N(1<<32), r.Int64N(1e9)).UTC(),
		Extra: object{"data": randomData(r, 3)}, Pair: [2]*string{new("x")},
	}
	*all = append(*all, node)
	for range r.IntN(depth + 1) {
		node.Children = append(node.Children, randomTree(r, depth-1, all))
		node.ByName = map[string]tree{"first": *randomTree(r, 0, new([]*tree))}
	}
	return node
}

var changes = []func(*tree){
	func(n *tree) { n.Bytes[0]++ },
	func(n *tree) { n.ID++ },
	func(n *tree) { n.At = n.At.Add(1) },
	func(n *tree) { n.At = n.At.In(time.FixedZone("", 3600)) },
	func(n *tree) { n.Extra.(object)["data"] = "other" },
	func(n *tree) { n.Extra.(object)["more"] = nil },
	func(n *tree) { *n.Pair[0] = "y" },
	func(n *tree) { n.Children = append(n.Children, nil) },
	func(n *tree) { n.hidden++ },
}

func scribble(data any) {
	switch it := data.(type) {
	case *big.Int:
		it.SetInt64(0)
	case []any:
		scribble(it[0])
		it[1] = 1
	case object:
		for key := range it {
			scribble(it[key])
			it[key] = 1
		}
	}
}

func (n *tree) scribble() {
	for _, child := range n.Children {
		child.scribble()
	}
	for name, other := range n.ByName {
		other.scribble()
		delete(n.ByName, name)
	}
	scribble(n.Extra)
	n.Bytes[0]++
	*n.Pair[0] = "y"
	clear(n.Children)
}

func TestRandomRowsComeBackExactlyAndAnyChangeIsSeen(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 24))
		var nodes []*tree
		given, back := randomTree(r, 3, &nodes), (*tree)(nil)
		data, err := EncodeJSON(given)
		if err == nil {
			err = DecodeJSON(data, &back)
		}
		copied := Copier[*tree]()(&back)
		if err != nil || !reflect.DeepEqual(given, copied) || Compare(&given, &back) != nil {
			t.Fatalf("seed %d: %v: %s did not come back", seed, err, data)
		}
		if copied.scribble(); !reflect.DeepEqual(given, back) {
			t.Fatalf("seed %d: a copy shares memory with its original", seed)
		}
		changes[r.IntN(len(changes))](nodes[r.IntN(len(nodes))])
		if Compare(&given, &back) == nil {
			t.Fatalf("seed %d: a change went unseen", seed)
		}
	}
}

func TestWhatATypesOwnDecoderMadeIsNotCopied(t *testing.T) {
	if Copier[struct{ N *big.Int }]() != nil || Copier[[]json.RawMessage]() != nil {
		t.Error("there is a copier")
	}
}
