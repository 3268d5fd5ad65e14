// Package values checks that a row survives its codec, and decodes and copies JSON rows exactly.
package values

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	timeType  = reflect.TypeFor[time.Time]()
	lockTypes = []reflect.Type{reflect.TypeFor[sync.Mutex](), reflect.TypeFor[sync.RWMutex]()}
	// A field that is tagged "-" for one of these is left out on purpose.
	codecTags = []string{"json", "msgpack", "cbor", "bson", "xml", "yaml"}
)

// Difference is the first place at which a row did not come back as it went in. It holds no value.
type Difference struct{ path, fate string }

func (d *Difference) Error() string { return "value" + d.path + " " + d.fate }

func (d *Difference) under(step string) *Difference {
	d.path = step + d.path
	return d
}

// Compare returns nil if back holds all that given does.
func Compare[V any](given, back *V) *Difference {
	return make(comparison).of(reflect.ValueOf(given).Elem(), reflect.ValueOf(back).Elem())
}

// comparison remembers where it has been, since a codec may keep cycles.
type comparison map[visit]bool

type visit struct {
	given, back uintptr
	length      int
	kind        reflect.Type
}

func (c comparison) hasSeen(given, back reflect.Value, length int) bool {
	here := visit{given.Pointer(), back.Pointer(), length, given.Type()}
	hasSeen := c[here]
	c[here] = true
	return hasSeen
}

func (c comparison) of(given, back reflect.Value) *Difference {
	if given.Kind() == reflect.Interface {
		given = given.Elem()
	}
	if back.Kind() == reflect.Interface {
		back = back.Elem()
	}
	switch {
	case isNothing(given) && isNothing(back):
		return nil
	case isNothing(given) || isNothing(back):
		return unless(false, back)
	case given.Type() != back.Type():
		return c.ofUnlike(given, back)
	}
	if isEqual, isKnown := byMeaning(given, back); isKnown {
		return unless(isEqual, back)
	}
	switch given.Kind() {
	case reflect.Pointer:
		if c.hasSeen(given, back, 0) {
			return nil
		}
		return c.of(given.Elem(), back.Elem())
	case reflect.Struct:
		return c.ofFields(addressable(given), addressable(back))
	case reflect.Slice, reflect.Array:
		return c.ofItems(given, back)
	case reflect.Map:
		return c.ofEntries(given, back)
	case reflect.Func:
		return unless(false, back)
	}
	// NaN is not equal to itself.
	return unless(given.Equal(back) || !given.Equal(given) && !back.Equal(back), back)
}

// ofUnlike is for what an interface held. Plain data may come back in the codec's own types: an int as
// a float64, or a []string as a []any.
func (c comparison) ofUnlike(given, back reflect.Value) *Difference {
	isList := func(v reflect.Value) bool { return v.Kind() == reflect.Slice || v.Kind() == reflect.Array }
	switch first, second := numberIn(given), numberIn(back); {
	case first != nil && second != nil:
		return unless(first.Cmp(second) == 0, back)
	case given.Kind() == reflect.Pointer && back.Kind() != reflect.Pointer:
		return c.of(given.Elem(), back)
	case given.Kind() == back.Kind() && (back.Kind() == reflect.String || back.Kind() == reflect.Bool):
		return unless(given.Convert(back.Type()).Equal(back), back)
	case isList(given) && isList(back):
		return c.ofItems(given, back)
	case given.Kind() == reflect.Map && back.Kind() == reflect.Map && given.Type().Key().Kind() == back.Type().Key().Kind() &&
		given.Type().Key().ConvertibleTo(back.Type().Key()):
		return c.ofEntries(given, back)
	}
	return &Difference{fate: fmt.Sprintf("is a %v, and comes back as a %v", given.Type(), back.Type())}
}

func (c comparison) ofFields(given, back reflect.Value) *Difference {
	for i := range given.NumField() {
		field := given.Type().Field(i)
		isExcluded := slices.ContainsFunc(codecTags, func(key string) bool { return field.Tag.Get(key) == "-" })
		if isExcluded && back.Field(i).IsZero() || isBookkeeping(given.Type(), field) {
			continue
		}
		if d := c.of(exposed(given.Field(i)), exposed(back.Field(i))); d != nil {
			if !field.IsExported() && back.Field(i).IsZero() {
				d = &Difference{fate: `is lost: export it, or tag it json:"-" to leave it out`}
			}
			return d.under("." + field.Name)
		}
	}
	return nil
}

func (c comparison) ofItems(given, back reflect.Value) *Difference {
	switch {
	case given.Len() != back.Len():
		return unless(false, back)
	case isBytes(given) && isBytes(back):
		return unless(bytes.Equal(given.Bytes(), back.Bytes()), back)
	case given.Kind() == reflect.Slice && back.Kind() == reflect.Slice && c.hasSeen(given, back, given.Len()):
		return nil
	}
	for i := range given.Len() {
		if d := c.of(given.Index(i), back.Index(i)); d != nil {
			return d.under(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}

func (c comparison) ofEntries(given, back reflect.Value) *Difference {
	if c.hasSeen(given, back, 0) {
		return nil
	}
	for key, value := range given.Seq2() {
		d := &Difference{fate: "is lost"}
		if found := lookUp(back, key); found.IsValid() {
			d = c.of(value, found)
		}
		if d != nil {
			return d.under(stepTo(key))
		}
	}
	return unless(given.Len() == back.Len(), back)
}

// lookUp also finds a key that is equal by this package's rule alone, such as a time.
func lookUp(in, key reflect.Value) reflect.Value {
	found := in.MapIndex(key.Convert(in.Type().Key()))
	if !found.IsValid() {
		for other, value := range in.Seq2() {
			if make(comparison).of(key, other) == nil {
				return value
			}
		}
	}
	return found
}

func stepTo(key reflect.Value) string {
	if key.Kind() == reflect.String {
		return fmt.Sprintf("[%q]", key.String())
	}
	return "[a key]"
}

func unless(isEqual bool, back reflect.Value) *Difference {
	switch {
	case isEqual:
		return nil
	case !back.IsValid() || back.IsZero():
		return &Difference{fate: "is lost"}
	}
	return &Difference{fate: "is changed"}
}

// isNothing takes an empty slice or map for nil, as omitempty and gob do.
func isNothing(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Slice, reflect.Map:
		return v.Len() == 0 || isJSONText(v) && string(v.Bytes()) == "null"
	case reflect.Pointer, reflect.Func:
		return v.IsNil()
	}
	return false
}

// byMeaning compares what has more than one form in memory for one value.
func byMeaning(given, back reflect.Value) (isEqual, isKnown bool) {
	kind := given.Type()
	switch {
	case kind.Kind() == reflect.Struct && kind.ConvertibleTo(timeType):
		first, second := given.Convert(timeType).Interface().(time.Time), back.Convert(timeType).Interface().(time.Time)
		_, firstOffset := first.Zone()
		_, secondOffset := second.Zone()
		return first.Equal(second) && firstOffset == secondOffset, true
	case isJSONText(given) && json.Valid(given.Bytes()):
		first, _ := json.Marshal(json.RawMessage(given.Bytes())) // It is valid.
		second, err := json.Marshal(json.RawMessage(back.Bytes()))
		return err == nil && bytes.Equal(first, second), true
	// A row's own Equal may look at its id alone, and one that came back empty may not be fit to ask.
	case kind.PkgPath() == "" || !isOpaque(kind) || back.IsZero():
		return false, false
	}
	// By constant names: any other would make the linker keep every method of the program.
	receiver := addressable(given).Addr()
	if result, ok := call[bool](receiver.MethodByName("Equal"), back); ok {
		return result, true
	}
	order, ok := call[int](receiver.MethodByName("Cmp"), back)
	return order == 0, ok
}

// call is false unless the method takes the argument, or a pointer to it, and returns an R.
func call[R any](method, argument reflect.Value) (result R, ok bool) {
	for _, it := range []reflect.Value{argument, addressable(argument).Addr()} {
		if method.IsValid() && method.Type() == reflect.FuncOf([]reflect.Type{it.Type()}, []reflect.Type{reflect.TypeFor[R]()}, false) {
			return method.Call([]reflect.Value{it})[0].Interface().(R), true
		}
	}
	return result, false
}

// isOpaque is true of a big.Int, a decimal and a net.IP.
func isOpaque(kind reflect.Type) bool {
	if kind.Kind() != reflect.Struct {
		return isBytes(reflect.Zero(kind))
	}
	return !slices.ContainsFunc(reflect.VisibleFields(kind), reflect.StructField.IsExported)
}

func isBytes(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8
}

// isJSONText is true of a json.RawMessage and its like, whose white space is no data.
func isJSONText(v reflect.Value) bool {
	return isBytes(v) && reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[json.Marshaler]())
}

// isBookkeeping is true of a lock, and of what Protocol Buffers notes in a message as it encodes it.
func isBookkeeping(owner reflect.Type, field reflect.StructField) bool {
	isMessage := strings.HasPrefix(owner.Field(0).Type.PkgPath(), "google.golang.org/protobuf/")
	return slices.Contains(lockTypes, field.Type) || isMessage && (field.Name == "state" || field.Name == "sizeCache")
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// exposed lets an unexported field be read like any other.
func exposed(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
