package values

import (
	"encoding/json"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"sync"
)

// shape is what a type can hold once encoding/json has decoded it.
type shape struct {
	hasInterface bool
	// isShared is set if an assignment leaves two values sharing memory that can be changed.
	isShared bool
	// isHidden is set if some of that is the work of the type's own decoder, and so may be anything.
	isHidden bool
	// fields are those of a struct that rebuild must enter.
	fields        []int
	decodesItself bool
}

var shapes sync.Map

func shapeOf(kind reflect.Type) *shape {
	if known, ok := shapes.Load(kind); ok {
		return known.(*shape)
	}
	s := &shape{decodesItself: decodesItself(kind)}
	s.add(kind, false, make(map[part]bool))
	for i := 0; kind.Kind() == reflect.Struct && i < kind.NumField(); i++ {
		var inner shape
		if inner.add(kind.Field(i).Type, false, make(map[part]bool)); inner.isShared && isEncoded(kind.Field(i)) {
			s.fields = append(s.fields, i)
		}
	}
	shapes.Store(kind, s)
	return s
}

type part struct {
	kind     reflect.Type
	isHidden bool
}

func (s *shape) add(kind reflect.Type, isHidden bool, seen map[part]bool) {
	if kind == timeType || seen[part{kind, isHidden}] {
		return
	}
	seen[part{kind, isHidden}] = true
	isHidden = isHidden || decodesItself(kind)
	switch kind.Kind() {
	case reflect.Struct:
		for field := range kind.Fields() {
			if isHidden || isEncoded(field) {
				s.add(field.Type, isHidden, seen)
			}
		}
		return
	case reflect.Array:
		s.add(kind.Elem(), isHidden, seen)
		return
	case reflect.Map:
		s.add(kind.Key(), true, seen)
		fallthrough
	case reflect.Pointer, reflect.Slice:
		s.add(kind.Elem(), isHidden, seen)
	case reflect.Interface:
		s.hasInterface = s.hasInterface || !isHidden
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
	default:
		return
	}
	s.isShared, s.isHidden = true, s.isHidden || isHidden
}

// Copier returns a function that copies what DecodeJSON gave, in less time than it takes to decode it
// again. It returns nil for a type that only its own decoder knows how to make.
func Copier[V any]() func(*V) V {
	switch s := shapeOf(reflect.TypeFor[V]()); {
	case s.isHidden:
		return nil
	case !s.isShared:
		return func(original *V) V { return *original }
	}
	return func(original *V) V {
		copied := *original
		rebuild(reflect.ValueOf(&copied).Elem())
		return copied
	}
}

// rebuild gives v memory of its own, and exact numbers for the json.Numbers in its interfaces.
func rebuild(v reflect.Value) {
	s := shapeOf(v.Type())
	if !s.isShared || s.decodesItself || v.Kind() != reflect.Struct && v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, i := range s.fields {
			rebuild(exposed(v.Field(i)))
		}
	case reflect.Interface:
		v.Set(reflect.ValueOf(rebuilt(v.Interface())))
	case reflect.Pointer:
		copied := reflect.New(v.Type().Elem())
		copied.Elem().Set(v.Elem())
		rebuild(copied.Elem())
		v.Set(copied)
	case reflect.Slice:
		copied := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(copied, v)
		v.Set(copied)
		fallthrough
	case reflect.Array:
		if shapeOf(v.Type().Elem()).isShared {
			for i := range v.Len() {
				rebuild(v.Index(i))
			}
		}
	case reflect.Map:
		copied, value := reflect.MakeMapWithSize(v.Type(), v.Len()), reflect.New(v.Type().Elem()).Elem()
		for entries := v.MapRange(); entries.Next(); {
			value.SetIterValue(entries)
			rebuild(value)
			copied.SetMapIndex(entries.Key(), value)
		}
		v.Set(copied)
	}
}

// rebuilt is rebuild for what an interface holds.
func rebuilt(value any) any {
	switch it := value.(type) {
	case json.Number:
		return exactly(it)
	case *big.Int:
		return new(big.Int).Set(it)
	case []any:
		copied := slices.Clone(it)
		for i := range copied {
			copied[i] = rebuilt(copied[i])
		}
		return copied
	case map[string]any:
		copied := maps.Clone(it)
		for key, item := range copied {
			copied[key] = rebuilt(item)
		}
		return copied
	}
	return value
}
