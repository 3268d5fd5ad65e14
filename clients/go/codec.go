package redisguard

import (
	"fmt"
	"reflect"
	"strconv"

	"example.com/redisguard/internal/values"
)

// Codec turns values into bytes and back. A cached value that it cannot decode is a miss. A row that
// does not come back from it as it went in is not stored, and its read fails with [ErrNotStorable].
type Codec[V any] interface {
	Encode(value V) ([]byte, error)
	// Decode may keep data.
	Decode(data []byte) (V, error)
}

// JSON is the default [Codec], from encoding/json. A number in an interface is a float64, but an integer
// past 2^53 is an int64, a uint64 or a *big.Int: the first that holds it.
type JSON[V any] struct{}

// Encode implements [Codec].
func (JSON[V]) Encode(value V) ([]byte, error) { return values.EncodeJSON(value) }

// Decode implements [Codec].
func (JSON[V]) Decode(data []byte) (value V, err error) {
	err = values.DecodeJSON(data, &value)
	return value, err
}

// Raw is a [Codec] that stores strings or bytes as they are.
type Raw[V ~string | ~[]byte] struct{}

// Encode implements [Codec].
func (Raw[V]) Encode(value V) ([]byte, error) { return []byte(value), nil }

// Decode implements [Codec].
func (Raw[V]) Decode(data []byte) (V, error) { return V(data), nil }

// spellingOf never falls back to fmt's %v, which spells {"a b", "c"} and {"a", "b c"} alike.
func spellingOf[K comparable]() (func(K) string, error) {
	kind := reflect.TypeFor[K]()
	switch zero := reflect.Zero(kind); {
	case kind.Kind() == reflect.String:
		return func(id K) string { return reflect.ValueOf(id).String() }, nil
	case zero.CanInt():
		return func(id K) string { return strconv.FormatInt(reflect.ValueOf(id).Int(), 10) }, nil
	case zero.CanUint():
		return func(id K) string { return strconv.FormatUint(reflect.ValueOf(id).Uint(), 10) }, nil
	case kind.Implements(reflect.TypeFor[fmt.Stringer]()):
		return func(id K) string { return any(id).(fmt.Stringer).String() }, nil
	}
	return nil, fmt.Errorf("%w: ids of type %v need a String method, or FormatID", ErrConfig, kind)
}
