package settings

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// kind is what a setting holds, whether or not behind a pointer.
type kind int

const (
	kindString kind = iota
	kindBool
	kindInteger
	kindSize
	kindDuration
	kindList   // of strings
	kindMap    // of strings, under names of the user's
	kindTable  // a struct
	kindTables // a slice of structs: [[key]]
)

// target is a place in the settings' struct.
type target struct {
	value reflect.Value
	key   string // such as "session.override[0].max_bytes"; empty for the root
	unit  string
	// secret says that the value is never shown.
	secret bool
	// auto says that the size may be "auto".
	auto bool
}

// kind panics for a field of a type that the loader does not know. Any test
// that loads settings then fails.
func (t target) kind() kind {
	typ := t.value.Type()
	if typ.Kind() == reflect.Pointer && typ.Elem().Kind() != reflect.Struct {
		typ = typ.Elem()
	}
	switch k := typ.Kind(); {
	case typ == reflect.TypeFor[time.Duration]():
		return kindDuration
	case (k == reflect.Int || k == reflect.Int64) && t.unit == "bytes":
		return kindSize
	case k == reflect.Int || k == reflect.Int64:
		return kindInteger
	case k == reflect.String:
		return kindString
	case k == reflect.Bool:
		return kindBool
	case k == reflect.Struct:
		return kindTable
	case typ == reflect.TypeFor[[]string]():
		return kindList
	case typ == reflect.TypeFor[map[string]string]():
		return kindMap
	case k == reflect.Slice && t.value.Type().Elem().Kind() == reflect.Struct:
		return kindTables
	}
	panic(fmt.Sprintf("settings: %s has the unsupported type %s", t.key, t.value.Type()))
}

// fields returns the settings of a table, in the order declared. Those of an
// embedded struct count as the table's own.
func (t target) fields() []target {
	if t.kind() == kindMap {
		return nil
	}
	var fields []target
	for field, value := range t.value.Fields() {
		switch name := field.Tag.Get("toml"); {
		case field.Anonymous && name == "":
			fields = append(fields, target{value: value, key: t.key}.fields()...)
		case name != "" && name != "-":
			fields = append(fields, target{
				value: value, key: joinKey(t.key, name), unit: field.Tag.Get("unit"),
				secret: field.Tag.Get("secret") == "true", auto: field.Tag.Get("auto") == "true",
			})
		}
	}
	return fields
}

// element returns one table of an array of tables.
func (t target) element(i int) target {
	return target{value: t.value.Index(i), key: fmt.Sprintf("%s[%d]", t.key, i)}
}

// extend adds a table to an array of tables.
func (t target) extend() target {
	t.value.Set(reflect.Append(t.value, reflect.Zero(t.value.Type().Elem())))
	return t.element(t.value.Len() - 1)
}

// settings returns all that lies below a table, but for tables themselves and
// the insides of arrays of tables.
func (t target) settings() []target {
	var all []target
	for _, field := range t.fields() {
		if field.kind() == kindTable {
			all = append(all, field.settings()...)
		} else {
			all = append(all, field)
		}
	}
	return all
}

// keys returns every key that is valid below a table, those of tables too.
func (t target) keys() []string {
	var keys []string
	for _, field := range t.fields() {
		keys = append(keys, field.key)
		switch field.kind() {
		case kindTable:
			keys = append(keys, field.keys()...)
		case kindTables:
			keys = append(keys, target{value: reflect.New(field.value.Type().Elem()).Elem(), key: field.key}.keys()...)
		}
	}
	return keys
}

func joinKey(table, name string) string {
	if table == "" {
		return name
	}
	return table + "." + name
}

var elementIndex = regexp.MustCompile(`\[\d+\]`)

// plainKey returns a key as it is written in a file, without indexes.
func plainKey(key string) string { return elementIndex.ReplaceAllString(key, "") }

// find follows the parts of a dotted key down from a table.
func (l *loader) find(t target, names []string, place string) (target, error) {
	whole := joinKey(plainKey(t.key), strings.Join(names, "."))
names:
	for _, name := range names {
		if t.kind() == kindTables {
			return t, &Error{place, t.key, "is an array of tables: give each whole, as [[" + plainKey(t.key) + "]] or [{...}]"}
		}
		if t.kind() == kindTable {
			for _, field := range t.fields() {
				if lastName(field.key) == name {
					t = field
					continue names
				}
			}
		}
		suggestion := nearestKey(whole, l.root.keys())
		if suggestion == whole {
			return t, &Error{place, quoteIfOdd(whole), "a key in quotes is one name, dots and all: remove the quotes"}
		}
		return t, &Error{place, quoteIfOdd(clip(l.conceal(whole))), "unknown setting" + didYouMean(suggestion)}
	}
	return t, nil
}
