package accounts

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/users"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// maxRules bounds a role, whose rules each publish of its holders is compared with.
const maxRules = 1000

func checkRole(name string, given []api.Rule) (rules []acl.Rule, err error) {
	if len(given) > maxRules {
		return nil, fmt.Errorf("rules: has %d, and may have %d", len(given), maxRules)
	}
	for i, r := range given {
		rules = append(rules, acl.Rule(r))
		if err := cmp.Or(rules[i].Check(), checkText("filter", r.Filter)); err != nil {
			return nil, fmt.Errorf("rules[%d].%w", i, err)
		}
	}
	return rules, checkText("name", name)
}

// PutRole adds a role, or replaces its rules. These may be empty, but not nil.
func (a *Accounts) PutRole(name string, given []api.Rule) (done api.RoleChanged, err error) {
	if _, err := a.now(); err != nil {
		return done, err
	}
	if given == nil {
		return done, Invalid{errors.New("rules: is needed; an empty list grants nothing")}
	}
	rules, err := checkRole(name, given)
	if err != nil {
		return done, Invalid{err}
	}
	a.changing.Lock()
	defer a.changing.Unlock()
	draft := a.directory.Draft()
	draft.PutRole(name, rules)
	done.Role = viewRole(draft.Snapshot, name, rules)
	done.Effect, err = a.commit(draft, []record.Object{{Kind: record.RoleObject, Name: name, Value: users.EncodeRole(rules)}}, draft.Holders(name), name)
	return done, err
}

// DeleteRole deletes a role, and returns it as it was. Its holders keep its name, which grants nothing.
func (a *Accounts) DeleteRole(name string) (done api.RoleChanged, err error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	if done.Role, err = a.Role(name); err != nil {
		return done, err
	}
	draft := a.directory.Draft()
	draft.DeleteRole(name)
	done.Effect, err = a.commit(draft, []record.Object{{Kind: record.RoleObject, Name: name}}, draft.Holders(name), name)
	return done, err
}

// Role returns one role.
func (a *Accounts) Role(name string) (api.Role, error) {
	now, err := a.now()
	if err != nil {
		return api.Role{}, err
	}
	rules, exists := now.Role(name)
	if !exists {
		return api.Role{}, ErrNoRole
	}
	return viewRole(now, name, rules), nil
}

func viewRole(now *users.Snapshot, name string, rules []acl.Rule) api.Role {
	role := api.Role{Name: name, Rules: make([]api.Rule, len(rules)), Users: now.HolderCount(name)}
	for i, r := range rules {
		role.Rules[i] = api.Rule(r)
	}
	return role
}

// Roles returns a page of the roles whose names have some text, in either case.
func (a *Accounts) Roles(search, after string, limit int) (page api.RolePage, err error) {
	now, err := a.now()
	if err != nil {
		return page, err
	}
	page.Roles, search = []api.Role{}, strings.ToLower(search)
	for name, rules := range now.Roles() {
		if !strings.Contains(strings.ToLower(name), search) {
			continue
		}
		page.Total++
		switch {
		case name <= after:
		case len(page.Roles) < pageSize(limit):
			page.Roles = append(page.Roles, viewRole(now, name, rules))
		default:
			page.NextAfter = page.Roles[len(page.Roles)-1].Name
		}
	}
	return page, nil
}
