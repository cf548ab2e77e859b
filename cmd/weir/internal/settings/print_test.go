package settings

import (
	"flag"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// randomize gives any value of its type to every setting below a table that is printed.
func randomize(t *rapid.T, table target, inArray bool) {
	for _, s := range table.settings() {
		field := s.value
		mayBeNil := field.Kind() == reflect.Pointer || inArray && s.kind() == kindList
		if s.secret || mayBeNil && rapid.Bool().Draw(t, "unset") {
			continue
		}
		if field.Kind() == reflect.Pointer {
			field.Set(reflect.New(field.Type().Elem()))
			field = field.Elem()
		}
		switch s.kind() {
		case kindTables:
			for range rapid.IntRange(0, 2).Draw(t, s.key) {
				randomize(t, s.extend(), true)
			}
		case kindString:
			field.SetString(rapid.String().Draw(t, s.key))
		case kindList:
			field.Set(reflect.ValueOf(append([]string{}, rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, s.key)...)))
		case kindBool:
			field.SetBool(rapid.Bool().Draw(t, s.key))
		default:
			factor := rapid.SampledFrom([]int64{1, 1000, 1 << 20, 60e9}).Draw(t, "factor")
			field.SetInt(factor * rapid.Int64Range(0, (1<<63-1)/factor).Draw(t, s.key))
		}
	}
}

func TestPrintedSettingsLoadBackTheSame(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, func(r *rapid.T) {
		want, got := Default(), Default()
		randomize(r, newLoader(reflect.ValueOf(&want)).root, false)
		if err := newLoader(reflect.ValueOf(&got)).loadFile(file(t, want.TOML())); err != nil {
			r.Fatalf("%v\n%s", err, want.TOML())
		}
		if diff := cmp.Diff(want, got); diff != "" {
			r.Fatalf("printed (-) and loaded (+):\n%s", diff)
		}
	})
}
