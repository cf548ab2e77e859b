package preview

import (
	"reflect"

	"github.com/weirmq/weir/engine/api"
)

// These go by the types within an answer, so that a new route or field cannot be forgotten.

// Hide takes payloads, response topics and user properties out of an answer, and leaves their sizes.
func Hide[T any](answer *T) {
	walk(reflect.ValueOf(answer), func(v reflect.Value) {
		if p, ok := reflect.TypeAssert[*api.Payload](v.Addr()); ok {
			*p = api.Payload{Bytes: p.Bytes, Hidden: true}
		} else {
			v.SetZero()
		}
	})
}

// Shows reports whether an answer has anything for Hide to take.
func Shows[T any](answer *T) (found bool) {
	walk(reflect.ValueOf(answer), func(v reflect.Value) { found = found || !v.IsZero() })
	return found
}

func walk(v reflect.Value, visit func(reflect.Value)) {
	switch t := v.Type(); {
	case t == reflect.TypeFor[api.Payload](), t == reflect.TypeFor[[]api.UserProperty]():
		visit(v)
	case t.Kind() == reflect.Pointer && !v.IsNil():
		walk(v.Elem(), visit)
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			walk(v.Index(i), visit)
		}
	case t.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); t.Field(i).Name == "ResponseTopic" { // whoever knows it can forge the reply
				visit(field)
			} else if field.CanSet() {
				walk(field, visit)
			}
		}
	}
}
