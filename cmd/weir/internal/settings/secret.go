package settings

import (
	"errors"
	"slices"
	"strings"
)

// What is said in place of a complaint that would repeat a secret.
const secretSyntax = "invalid TOML, on a line that is not shown because it may hold a secret; a text needs plain double quotes"

var errSecret = errors.New("expected text in quotes, in UTF-8; the value is secret, and not shown")

func isSecret(t target) bool { return t.secret }

// conceal cuts a user's text off after the name of a secret setting.
func (l *loader) conceal(text string) string {
	for _, setting := range l.root.settings() {
		name := lastName(setting.key)
		if before, after, _ := strings.Cut(text, name); setting.secret && after != "" {
			text = before + name + "..."
		}
	}
	return text
}

// concealIn is conceal for a value given to a target, under any name within it.
func (l *loader) concealIn(t target, text string) string {
	if t.kind() == kindTable && slices.ContainsFunc(t.settings(), isSecret) {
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
	if l.conceal(line) != line {
		return true
	}
	fields, match := table.fields(), assignment.FindStringSubmatch(line)
	return slices.ContainsFunc(fields, isSecret) && !strings.HasPrefix(line, "[") &&
		!slices.ContainsFunc(fields, func(f target) bool { return match != nil && match[1] == lastName(f.key) })
}
