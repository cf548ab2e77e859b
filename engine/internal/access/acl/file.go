// Package acl decides who may read and write which topics, from a file in
// Mosquitto's format and with its meaning, or from a Set of rules that come from elsewhere.
//
// Rules is a parsed file, and a Policy is what one client may do: the file's rules for it,
// within a listener's Mount, under a program's Checks. Neither changes once it is in use, so
// loops share them without a lock. A nil Policy allows everything; in a file, whatever no
// rule grants is denied.
package acl

import (
	"slices"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/lines"
)

type access uint8

const (
	deny  access = 0
	read  access = 1
	write access = 2
)

var accessWords = map[string]access{"deny": deny, "read": read, "write": write, "readwrite": read | write}

type rule struct {
	filter string
	access access
}

// Rules is an ACL file. It does not change once loaded.
type Rules struct {
	anonymous *Policy
	users     map[string]*Policy
	patterns  []rule
	// nothing is the policy of a user that the file does not name.
	nothing *Policy
	// matching is starred once MatchStars has been called.
	starred, matching []starred
	// Warnings names the lines that are allowed, and do not do what they seem to.
	Warnings []string
}

// Parse reads the content of an ACL file, whose name is for errors.
func Parse(name string, content []byte) (*Rules, error) {
	file, err := lines.Split(name, content)
	if err != nil {
		return nil, err
	}
	r := &Rules{anonymous: new(Policy), users: make(map[string]*Policy), nothing: new(Policy)}
	section := r.anonymous
	for _, line := range file {
		switch keyword, rest := firstWord(line.Text); keyword {
		case "":
		case "user":
			if err := checkUser(line, rest); err != nil {
				return nil, err
			}
			section = r.users[rest]
			if section == nil {
				section = new(Policy)
				r.users[rest] = section
				if strings.Contains(rest, "*") {
					r.starred = append(r.starred, starred{rest, line, section})
				}
			}
		case "topic", "pattern":
			next, err := parseRule(line, rest)
			if err != nil {
				return nil, err
			}
			switch {
			case isShare(next.filter):
				r.warn(line, "a rule for $share has no effect: a shared subscription gets the topics that its client may read")
			case keyword == "pattern":
				r.patterns = insert(r.patterns, next)
			default:
				section.own = insert(section.own, next)
				if strings.Contains(next.filter, "%c") || strings.Contains(next.filter, "%u") {
					r.warn(line, "%c and %u are filled in only by pattern, and are plain text after topic")
				}
			}
		default:
			return nil, line.Errorf("a line must start with user, topic, pattern or #")
		}
	}
	return r, nil
}

func (r *Rules) warn(line lines.Line, text string) {
	r.Warnings = append(r.Warnings, line.Errorf("%s", text).Error())
}

// isShare reports a filter that only a shared subscription's own name could match.
func isShare(filter string) bool { return filter == "$share" || strings.HasPrefix(filter, "$share/") }

// insert keeps denials ahead of grants, so that the first rule that applies decides.
func insert(rules []rule, next rule) []rule {
	if next.access == deny {
		return slices.Insert(rules, 0, next)
	}
	return append(rules, next)
}

func firstWord(text string) (word, rest string) {
	if i := strings.IndexAny(text, lines.Blanks); i >= 0 {
		return text[:i], strings.TrimLeft(text[i:], lines.Blanks)
	}
	return text, ""
}

// hasComment reports a blank before a #. No valid filter has that.
func hasComment(text string) bool {
	return strings.Contains(text, " #") || strings.Contains(text, "\t#")
}

func quoted(text string) bool {
	return len(text) > 1 && text[0] == text[len(text)-1] && (text[0] == '"' || text[0] == '\'')
}

func checkUser(line lines.Line, name string) error {
	switch {
	case name == "":
		return line.Errorf("user needs a name")
	case hasComment(name):
		return line.Errorf("%q could be a name or a name and a comment; put comments on lines of their own", name)
	case quoted(name):
		return line.Errorf("the quotes in %s would be part of the name; leave them out", name)
	}
	return nil
}

func parseRule(line lines.Line, text string) (rule, error) {
	word, rest := firstWord(text)
	level, named := accessWords[word]
	switch {
	case text == "" || named && rest == "":
		return rule{}, line.Errorf("the rule needs a topic filter")
	case named:
		text = rest
	case rest != "":
		return rule{}, line.Errorf("%q is not read, write, readwrite or deny; a filter with spaces needs one of those before it", word)
	default:
		level = read | write
	}
	switch {
	case hasComment(text):
		return rule{}, line.Errorf("%q is not a topic filter; put comments on lines of their own", text)
	case quoted(text):
		return rule{}, line.Errorf("the quotes in %s would be part of the filter; leave them out", text)
	}
	// A rule's $share is an ordinary level, which needs no group and filter behind it.
	if err := codec.CheckFilter([]byte(strings.Replace(text, "$share/", "share/", 1))); err != nil {
		return rule{}, line.Errorf("%q is not a topic filter: %v", text, err)
	}
	return rule{text, level}, nil
}
