package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weir/engine"
)

// TOML returns a configuration file that loads as these settings, but for secrets.
func (s Settings) TOML() string {
	var out strings.Builder
	printTable(&out, target{value: reflect.ValueOf(s)}, false)
	return out.String()
}

// Changes returns a configuration file that loads as these settings. It has only
// those that are not the default, and it has their secrets.
func (s Settings) Changes() string {
	return changes(target{value: reflect.ValueOf(s)}, target{value: reflect.ValueOf(Default())}, "")
}

func changes(table, defaults target, header string) string {
	var own, within strings.Builder
	usual := defaults.fields()
	for i, field := range table.fields() {
		switch {
		case field.kind() == kindTable:
			within.WriteString(changes(field, usual[i], "["+plainKey(field.key)+"]"))
		case field.kind() == kindTables:
			for j := range field.value.Len() {
				empty := target{value: reflect.Zero(field.value.Type().Elem())}
				fmt.Fprintf(&within, "\n[[%s]]\n%s", plainKey(field.key), changes(field.element(j), empty, ""))
			}
		case !reflect.DeepEqual(field.value.Interface(), usual[i].value.Interface()):
			fmt.Fprintf(&own, "%s = %s\n", lastName(field.key), format(field))
		}
	}
	if header == "" || own.Len() == 0 {
		return own.String() + within.String()
	}
	return "\n" + header + "\n" + own.String() + within.String()
}

// printTable writes a table's own settings and then the tables within it.
// A table of an array has no defaults, so there it leaves out what is not set.
func printTable(out *strings.Builder, table target, inArray bool) {
	fields := table.fields()
	for _, field := range fields {
		switch kind := field.kind(); {
		case kind == kindTable, kind == kindTables, inArray && field.value.IsZero():
		case field.secret && !field.value.IsZero():
			fmt.Fprintf(out, "# %s is set, and not shown\n", lastName(field.key))
		case field.value.Kind() == reflect.Pointer && field.value.IsNil():
			fmt.Fprintf(out, "# %s is not set\n", lastName(field.key))
		default:
			fmt.Fprintf(out, "%s = %s\n", lastName(field.key), format(field))
		}
	}
	for _, field := range fields {
		switch field.kind() {
		case kindTable:
			fmt.Fprintf(out, "\n[%s]\n", plainKey(field.key))
			printTable(out, field, inArray)
		case kindTables:
			for i := range field.value.Len() {
				fmt.Fprintf(out, "\n[[%s]]\n", plainKey(field.key))
				printTable(out, field.element(i), true)
			}
		}
	}
}

// format writes the value of a setting that is set and is no table.
func format(t target) string {
	v := reflect.Indirect(t.value)
	switch t.kind() {
	case kindString:
		return formatText(v.String())
	case kindBool:
		return strconv.FormatBool(v.Bool())
	case kindSize:
		if v.Int() == engine.Auto {
			return formatText(autoSize)
		}
		return formatAmount(v.Int(), sizeUnits)
	case kindDuration:
		return formatAmount(v.Int(), durationUnits)
	case kindList:
		items := make([]string, v.Len())
		for i := range items {
			items[i] = formatText(v.Index(i).String())
		}
		return "[" + strings.Join(items, ", ") + "]"
	case kindMap:
		var pairs []string
		for name, text := range v.Seq2() {
			pairs = append(pairs, formatText(name.String())+" = "+formatText(text.String()))
		}
		slices.Sort(pairs)
		return "{" + strings.Join(pairs, ", ") + "}"
	default:
		return strconv.FormatInt(v.Int(), 10)
	}
}

// formatText writes a TOML string, whose escapes are fewer than Go's.
func formatText(text string) string {
	var out strings.Builder
	out.WriteByte('"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			fmt.Fprintf(&out, `\%c`, r)
		case strconv.IsPrint(r):
			out.WriteRune(r)
		case r <= 0xFFFF:
			fmt.Fprintf(&out, `\u%04X`, r)
		default:
			fmt.Fprintf(&out, `\U%08X`, r)
		}
	}
	out.WriteByte('"')
	return out.String()
}
