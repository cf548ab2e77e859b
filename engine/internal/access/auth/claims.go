package auth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirmq/weir/engine/internal/access/acl"
)

// These bound the Rights of one client, which its session keeps.
const (
	maxRoles     = 1024
	maxRoleBytes = 256
	maxRules     = 1024
)

// claimAt returns the claim at a path, or nil. A dot reaches into an object, but names have
// dots too, as in "https://example.com/roles". So the longest name that is there comes first.
func claimAt(claims map[string]any, path string) any {
	if value, found := claims[path]; found {
		return value
	}
	for dot := strings.LastIndexByte(path, '.'); dot >= 0; dot = strings.LastIndexByte(path[:dot], '.') {
		if inner, isObject := claims[path[:dot]].(map[string]any); isObject {
			if value := claimAt(inner, path[dot+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// rightsOf returns nil if no claim is set up to carry rights. Otherwise a token that lacks
// the claims has none: providers leave out a list that would be empty.
func (s *TokenSettings) rightsOf(claims jwt.MapClaims) (*Rights, error) {
	if s.RolesClaim == "" && s.RulesClaim == "" {
		return nil, nil
	}
	encoded := func(path string) json.RawMessage {
		if path == "" {
			return nil
		}
		value, _ := json.Marshal(claimAt(claims, path)) // it has just been decoded
		return value
	}
	return parseRights(s.RolesClaim, encoded(s.RolesClaim), s.RulesClaim, encoded(s.RulesClaim))
}

func isAbsent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// parseRights takes the names of two fields, for its errors, and their values. One bad rule
// fails all, since it may have been a denial.
func parseRights(rolesField string, roles json.RawMessage, rulesField string, rules json.RawMessage) (*Rights, error) {
	var rights Rights
	var err error
	if rights.Roles, err = parseRoles(roles); err != nil {
		return nil, fmt.Errorf("%s: %w", rolesField, err)
	}
	if isAbsent(rules) {
		return &rights, nil
	}
	var list []json.RawMessage
	if json.Unmarshal(rules, &list) != nil { // an attribute with one value may come without its list
		list = []json.RawMessage{rules}
	}
	if len(list) > maxRules {
		return nil, fmt.Errorf("%s: has more than %d rules", rulesField, maxRules)
	}
	for i, encoded := range list {
		rule, err := parseRule(encoded)
		if err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", rulesField, i, err)
		}
		rights.Rules = append(rights.Rules, rule)
	}
	return &rights, nil
}

// parseRoles takes a list of names, or one text with spaces between them, as OAuth's scope is.
func parseRoles(encoded json.RawMessage) (roles []string, _ error) {
	var text string
	switch {
	case isAbsent(encoded):
	case json.Unmarshal(encoded, &text) == nil:
		roles = strings.Split(text, " ")
	case json.Unmarshal(encoded, &roles) != nil:
		return nil, errors.New("is neither a list of names nor a text")
	}
	// A provider has roles for other services too. One that no stored role could be named after grants nothing.
	roles = slices.DeleteFunc(roles, func(role string) bool { return role == "" || len(role) > maxRoleBytes })
	if len(roles) > maxRoles {
		return nil, fmt.Errorf("has more than %d roles", maxRoles)
	}
	slices.Sort(roles)
	return slices.Compact(roles), nil
}

// parseRule takes {"access": "read", "filter": "a/#"}, or "read a/#" from a provider whose
// claims are only texts.
func parseRule(encoded json.RawMessage) (rule acl.Rule, _ error) {
	var text string
	if json.Unmarshal(encoded, &text) == nil {
		rule.Access, rule.Filter, _ = strings.Cut(text, " ")
		return rule, rule.Check()
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields() // such a field may have been meant to narrow the rule
	if decoder.Decode(&rule) != nil {
		return rule, errors.New(`is neither an object with just "access" and "filter", nor a text like "read a/#"`)
	}
	return rule, rule.Check()
}
