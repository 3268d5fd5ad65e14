package values

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
)

// Where a value that encoding/json refuses may be a cycle, the search for it ends.
const deepestSearch = 16

// EncodeJSON is json.Marshal, with an error that names the field.
func EncodeJSON[V any](value V) ([]byte, error) {
	data, err := json.Marshal(&value)
	if err != nil {
		return nil, fmt.Errorf("value%s: %w", refusedPath(reflect.ValueOf(&value).Elem(), deepestSearch), err)
	}
	return data, nil
}

func refusedPath(v reflect.Value, depth int) string {
	for step, part := range parts(v) {
		if _, err := json.Marshal(addressable(part).Addr().Interface()); err != nil && depth > 0 {
			return step + refusedPath(part, depth-1)
		}
	}
	return ""
}

// parts are what encoding/json looks at inside v, each with its step of a path.
func parts(v reflect.Value) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		switch v.Kind() {
		case reflect.Pointer, reflect.Interface:
			_ = v.IsNil() || yield("", v.Elem())
		case reflect.Struct:
			for field, part := range addressable(v).Fields() {
				if isEncoded(field) && !yield("."+field.Name, exposed(part)) {
					return
				}
			}
		case reflect.Slice, reflect.Array:
			for i := 0; i < v.Len() && yield(fmt.Sprintf("[%d]", i), v.Index(i)); i++ {
			}
		case reflect.Map:
			for entries := v.MapRange(); entries.Next() && yield(stepTo(entries.Key()), entries.Value()); {
			}
		}
	}
}

func isEncoded(field reflect.StructField) bool {
	return (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-"
}

func decodesItself(kind reflect.Type) bool {
	pointer := reflect.PointerTo(kind)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// DecodeJSON is json.Unmarshal, but rounds no integer that it puts in an interface.
func DecodeJSON[V any](data []byte, into *V) error {
	err := json.Unmarshal(data, into)
	if err != nil || !shapeOf(reflect.TypeFor[V]()).hasInterface || !mayHaveLargeInteger(data) {
		return err
	}
	*into = *new(V)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	rebuild(reflect.ValueOf(into).Elem())
	return nil
}
