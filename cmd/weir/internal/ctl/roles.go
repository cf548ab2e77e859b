package ctl

import (
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func (c *ctl) rolesCommand(group Group) *cobra.Command {
	return group("roles", "List, set or delete the roles that users hold",
		command("list", "List roles with their rules", func(*cobra.Command, []string) error { return c.listRoles() }),
		command("get NAME", "Show one role", func(_ *cobra.Command, args []string) error {
			return show(c, accountRequest(http.MethodGet, "roles", args[0]), func(p *page, r api.Role) { p.roles(r) })
		}),
		c.rolesSetCommand(),
		command("delete NAME", "Delete a role; its holders lose what it grants and denies", func(_ *cobra.Command, args []string) error {
			return show(c, accountRequest(http.MethodDelete, "roles", args[0]), func(p *page, done api.RoleChanged) {
				p.line("deleted the role %s, held by %s", name(done.Name), counted(done.Users, "user"))
			})
		}))
}

func (c *ctl) listRoles() error {
	all := api.RolePage{Roles: []api.Role{}}
	for more := true; more; more = all.NextAfter != "" {
		next, err := fetch[api.RolePage](c, request{path: "/roles", query: query("after", all.NextAfter, "limit", strconv.Itoa(api.MaxUserPage))})
		if err != nil {
			return err
		}
		all.Roles, all.Total, all.NextAfter = append(all.Roles, next.value.Roles...), next.value.Total, next.value.NextAfter
	}
	return present(c, compose(all), func(p *page, all api.RolePage) { p.roles(all.Roles...) })
}

func (p *page) roles(roles ...api.Role) {
	if len(roles) == 0 {
		p.line("no roles")
		return
	}
	t := newTable("lrll", "ROLE", "USERS", "ACCESS", "FILTER")
	for _, role := range roles {
		if len(role.Rules) == 0 {
			t.add(name(role.Name), number(role.Users), none, none)
		}
		for i, r := range role.Rules {
			t.add(when(i == 0, name(role.Name)), when(i == 0, number(role.Users)), r.Access, name(r.Filter))
		}
	}
	p.table("", t)
}

func (c *ctl) rolesSetCommand() *cobra.Command {
	set := command("set NAME", "Add a role, or replace all its rules", nil)
	set.Example = "  weir ctl roles set device --write 'fleet/%u/telemetry' --read 'fleet/%u/command'"
	kinds := []struct {
		access, usage string
		filters       []string
	}{
		{access: "read", usage: "grant reading the topics of a `FILTER`, in which %u is the user and %c the client id; repeatable"},
		{access: "write", usage: "grant writing those of a `FILTER`"},
		{access: "readwrite", usage: "grant both for a `FILTER`"},
		{access: "deny", usage: "deny both for a `FILTER`, whatever any role grants"},
	}
	for i, kind := range kinds {
		set.Flags().StringArrayVar(&kinds[i].filters, kind.access, nil, kind.usage)
		suggest(set, kind.access)
	}
	empty := set.Flags().Bool("no-rules", false, "make a role that grants nothing")
	set.RunE = func(_ *cobra.Command, args []string) error {
		change := api.RoleChange{Rules: []api.Rule{}}
		for _, kind := range kinds {
			for _, filter := range kind.filters {
				if !utf8.ValidString(filter) {
					return wrongCall("--%s: %q is not UTF-8", kind.access, filter)
				}
				change.Rules = append(change.Rules, api.Rule{Access: kind.access, Filter: filter})
			}
		}
		if *empty != (len(change.Rules) == 0) {
			return wrongCall("give rules with --read, --write, --readwrite or --deny, or else --no-rules")
		}
		r := accountRequest(http.MethodPut, "roles", args[0])
		r.body = compose(change).raw
		return show(c, r, func(p *page, done api.RoleChanged) {
			p.line("set the role %s, with %s, held by %s", name(done.Name), counted(len(done.Rules), "rule"), counted(done.Users, "user"))
		})
	}
	return set
}
