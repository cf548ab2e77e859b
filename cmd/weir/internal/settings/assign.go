package settings

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/weirmq/weir/engine"
)

// autoSize is how engine.Auto is written.
const autoSize = "auto"

// assign stores a value in a target. A table is merged; anything else,
// lists and arrays of tables too, is replaced whole.
func (l *loader) assign(t target, v value) error {
	l.origins[t.key] = origin{place: v.place, text: v.text}
	switch t.kind() {
	case kindTable:
		return l.assignTable(t, v)
	case kindTables:
		return l.assignTables(t, v)
	case kindMap:
		return assignMap(t, v)
	}
	field := t.value
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	if t.auto && v.kind == unstable.String && strings.EqualFold(strings.TrimSpace(v.text), autoSize) {
		field.SetInt(engine.Auto)
		return nil
	}
	if err := convert(field, t.kind(), v); err != nil {
		if t.secret {
			err = errSecret
		}
		return &Error{v.place, t.key, err.Error()}
	}
	return nil
}

func (l *loader) assignPair(table target, p pair) error {
	for n := range p.names { // the rest of a key that reaches into a map is a name there
		if t, err := l.find(table, p.names[:n], ""); err == nil && t.kind() == kindMap {
			return l.assign(t, value{kind: unstable.InlineTable, pairs: []pair{{p.names[n:], p.value}}, place: p.value.place})
		}
	}
	t, err := l.find(table, p.names, p.value.place)
	if err != nil {
		return err
	}
	return l.assign(t, p.value)
}

func (l *loader) assignTable(t target, v value) error {
	if v.kind != unstable.InlineTable {
		return &Error{v.place, t.key, "is a table, not a setting: give one of its keys, such as " + plainKey(t.fields()[0].key)}
	}
	for _, p := range v.pairs {
		if err := l.assignPair(t, p); err != nil {
			return err
		}
	}
	return nil
}

// assignMap adds to a map. Its errors repeat nothing, since a map may be secret.
func assignMap(t target, v value) error {
	bad := &Error{v.place, t.key, `expected a table of texts in quotes, as in { Name = "value" }`}
	if v.kind != unstable.InlineTable {
		return bad
	}
	if t.value.IsNil() {
		t.value.Set(reflect.MakeMap(t.value.Type()))
	}
	for _, p := range v.pairs {
		text, err := toText(p.value)
		if err != nil || len(p.names) != 1 {
			return bad
		}
		t.value.SetMapIndex(reflect.ValueOf(p.names[0]), reflect.ValueOf(text))
	}
	return nil
}

func (l *loader) assignTables(t target, v value) error {
	if v.kind != unstable.Array {
		v.text = l.concealIn(t, v.text)
		return &Error{v.place, t.key, mismatch("an array of tables, as in [{key = value}]", v).Error()}
	}
	t.value.SetZero()
	maps.DeleteFunc(l.origins, func(key string, _ origin) bool { return strings.HasPrefix(key, t.key+"[") })
	for _, item := range v.items {
		if err := l.assign(t.extend(), item); err != nil {
			return err
		}
	}
	return nil
}

func convert(field reflect.Value, k kind, v value) error {
	switch k {
	case kindString:
		text, err := toText(v)
		field.SetString(text)
		return err
	case kindList:
		list, err := toList(v)
		field.Set(reflect.ValueOf(list))
		return err
	case kindBool:
		if v.kind != unstable.Bool {
			return mismatch("true or false", v)
		}
		field.SetBool(v.text == "true")
		return nil
	}
	number, err := toNumber(k, v)
	if err == nil && field.OverflowInt(number) {
		err = tooLarge(v.text)
	}
	field.SetInt(number)
	return err
}

func toText(v value) (string, error) {
	if v.kind != unstable.String {
		return "", mismatch("text in quotes", v)
	}
	if !utf8.ValidString(v.text) {
		return "", errors.New(quote(v.text) + " is not valid UTF-8")
	}
	return v.text, nil
}

// toList takes a lone string as a list of one. Its result is never nil, so a
// list given as empty differs from one not given.
func toList(v value) ([]string, error) {
	if v.kind == unstable.String {
		v.items = []value{v}
	} else if v.kind != unstable.Array {
		return nil, mismatch("a list of texts in quotes", v)
	}
	list := make([]string, len(v.items))
	for i, item := range v.items {
		var err error
		list[i], err = toText(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return list, nil
}

func toNumber(k kind, v value) (int64, error) {
	switch {
	case v.kind == unstable.Integer && k != kindDuration:
		number, err := strconv.ParseInt(v.text, 0, 64)
		if err != nil {
			return 0, tooLarge(v.text)
		}
		if number < 0 && k == kindSize {
			return 0, negative(v.text)
		}
		return number, nil
	case k == kindInteger:
		return 0, mismatch("a whole number", v)
	case k == kindSize && v.kind == unstable.String:
		return parseSize(v.text)
	case k == kindSize:
		return 0, mismatch(`a size such as "64MiB"`, v)
	case v.kind == unstable.String || v.kind == unstable.Integer || v.kind == unstable.Float:
		return parseDuration(v.text)
	default:
		return 0, mismatch(`a duration such as "90s"`, v)
	}
}

func mismatch(want string, v value) error {
	return fmt.Errorf("expected %s, not %s", want, v.describe())
}
