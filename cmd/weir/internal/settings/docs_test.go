package settings

import (
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/tools/manual"
)

// everythingOn has one of each table, and all that makes a setting be checked. Nothing connects to its addresses.
const everythingOn = `
auth.http.url = "http://127.0.0.1:1/"
auth.jwt = {jwks_url = "http://127.0.0.1:1/", algorithm = "RS256"}
listener = [{address = "127.0.0.1:0"}]
session.override = [{user = "u"}]
bridge = [{name = "b", addresses = ["127.0.0.1:1"], forward = [{filter = "#"}]}]
webhook = [{name = "w", url = "http://127.0.0.1:1/", topics = ["#"]}]
`

// What the checks of the settings say of a value that is out of bounds.
var (
	saysChoices = regexp.MustCompile(`(?:is not one of|the choices are) ([^()]+)`)
	saysLeast   = regexp.MustCompile(`must be at least (\w+)`)
	saysLargest = regexp.MustCompile(`the largest value, (\w+)`)
)

// allowed finds a setting's choices or bounds, by having wrong values checked.
func allowed(loaded *Loaded, s target) string {
	original := reflect.New(s.value.Type()).Elem()
	original.Set(s.value)
	defer s.value.Set(original)
	if s.value.Kind() == reflect.Pointer {
		s.value.Set(reflect.New(s.value.Type().Elem()))
	}
	value := reflect.Indirect(s.value)
	said := func(pattern *regexp.Regexp) string {
		if err := loaded.validate(); err != nil && pattern.MatchString(err.Error()) {
			return pattern.FindStringSubmatch(err.Error())[1]
		}
		return ""
	}

	var bounds []string
	switch s.kind() {
	case kindString:
		value.SetString("?")
		if choices := said(saysChoices); choices != "" {
			return "`" + strings.ReplaceAll(choices, ", ", "`, `") + "`"
		}
	case kindInteger, kindSize, kindDuration:
		for small := range int64(2) {
			value.SetInt(1 - small)
			if least := said(saysLeast); least != "" {
				bounds = []string{"from " + least}
			}
		}
		value.SetInt(9e18)
		if largest, ok := practicalBound(said(saysLargest)); ok {
			value.SetInt(largest)
			bounds = append(bounds, "up to "+strings.Trim(format(s), `"`))
		}
	}
	return strings.Join(bounds, " ")
}

// practicalBound parses a number or a duration, and passes over one that is only the range of its type.
func practicalBound(text string) (int64, bool) {
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		return number, number < math.MaxInt32
	}
	duration, err := time.ParseDuration(text)
	return int64(duration), err == nil && duration < 365*24*time.Hour
}

func TestReferenceHasEverySetting(t *testing.T) {
	defaults, probed := Default(), &Loaded{Settings: load(t, Sources{File: file(t, everythingOn)})}
	var rows []string
	var describe func(table, probedTable target, inArray bool)
	describe = func(table, probedTable target, inArray bool) {
		for i, s := range table.settings() {
			probe := probedTable.settings()[i]
			if s.kind() == kindTables {
				describe(s.extend(), probe.element(0), true)
				continue
			}
			standard := "not set"
			if unset := s.value.IsZero() && (s.value.Kind() == reflect.Pointer || inArray && s.kind() == kindList); !unset {
				standard = "`" + format(s) + "`"
			}
			rows = append(rows, manual.Row("`"+plainKey(s.key)+"`", standard, allowed(probed, probe)))
		}
	}
	describe(newLoader(reflect.ValueOf(&defaults)).root, newLoader(reflect.ValueOf(&probed.Settings)).root, false)
	manual.GenerateRows(t, "docs/reference/settings.md", "settings", rows)
}

func TestTheManualsExamplesHaveOnlyKnownSettings(t *testing.T) {
	examples := 0
	for _, page := range manual.Pages(t) {
		for _, block := range manual.Blocks(manual.Read(t, page)) {
			if block.Language != "toml" {
				continue
			}
			examples++
			// They name files that are not here, so they are loaded and not validated.
			loaded := Default()
			if err := newLoader(reflect.ValueOf(&loaded)).load(Sources{File: file(t, block.Text)}); err != nil {
				t.Errorf("%s: %v in\n%s", page, err, block.Text)
			}
		}
	}
	if examples == 0 {
		t.Error("the manual has no example")
	}
}

func TestTheReferencesExampleLoads(t *testing.T) {
	example := manual.Blocks(manual.Read(t, "docs/reference/settings.md"))[0].Text
	if got := load(t, Sources{File: file(t, example)}); len(got.Session.Override) == 0 {
		t.Error("the example has no override")
	}
}
