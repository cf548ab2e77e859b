package settings

import (
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// What is said in place of a complaint that would repeat a secret.
const secretSyntax = "invalid TOML, on a line that is not shown because it may hold a secret; a text needs plain double quotes"

var errSecret = errors.New("expected text in quotes, in UTF-8; the value is secret, and not shown")

func isSecret(t target) bool { return t.secret }

// secretNames returns the names of the secret settings within a target.
func secretNames(t target) []string {
	var names []string
	switch {
	case t.secret:
		return []string{lastName(t.key)}
	case t.kind() == kindTables:
		return secretNames(target{value: reflect.New(t.value.Type().Elem()).Elem(), key: t.key})
	case t.kind() == kindTable:
		for _, field := range t.fields() {
			names = append(names, secretNames(field)...)
		}
	}
	return names
}

// conceal cuts a user's text off after the name of a secret setting. A name that
// goes on, as password_file does, is another setting's.
func (l *loader) conceal(text string) string {
	for _, name := range secretNames(l.root) {
		if at := regexp.MustCompile(name + `[^_]`).FindStringIndex(text); at != nil {
			text = text[:at[0]] + name + "..."
		}
	}
	return text
}

// concealIn is conceal for a value given to a target, under any name within it.
func (l *loader) concealIn(t target, text string) string {
	if len(secretNames(t)) > 0 {
		return "..."
	}
	return l.conceal(text)
}

// mayHoldSecret reports whether a line that does not parse names a secret setting,
// or stands in the table of one and is not plainly another of its settings.
func (l *loader) mayHoldSecret(d document, number int, table target) bool {
	lines := strings.Split(string(d.text), "\n")
	if number < 1 || number > len(lines) {
		return false
	}
	line := lines[number-1]
	if table.secret || l.conceal(line) != line {
		return true
	}
	fields, match := table.fields(), assignment.FindStringSubmatch(line)
	return slices.ContainsFunc(fields, isSecret) && !strings.HasPrefix(line, "[") &&
		!slices.ContainsFunc(fields, func(f target) bool { return match != nil && match[1] == lastName(f.key) })
}
