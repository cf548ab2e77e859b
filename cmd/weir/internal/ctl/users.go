package ctl

import (
	"cmp"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func (c *ctl) usersCommand(group Group) *cobra.Command {
	return group("users", "List, add, import, change, disable or delete the stored users",
		c.usersListCommand(), c.usersGetCommand(), c.usersAddCommand(), c.usersImportCommand(), c.usersSetCommand(),
		c.usersSwitchCommand("disable", "Disconnect a user and keep it out; its sessions go on queueing", true),
		c.usersSwitchCommand("enable", "Let a disabled user in again", false), c.usersDeleteCommand())
}

// accountRequest names the user or role in the query, which unlike a path can hold any name.
func accountRequest(method, kind, name string, pairs ...string) request {
	return request{method: method, path: "/" + kind + "/-", query: query(append(pairs, "name", name)...)}
}

func (c *ctl) usersListCommand() *cobra.Command {
	list := command("list", "List users by name", nil)
	search := list.Flags().String("search", "", "only names that have this `TEXT`, in either case")
	role := list.Flags().String("role", "", "only users who hold this `ROLE`")
	disabled := list.Flags().Bool("disabled", false, "only users who are disabled")
	wanted := addLimit(list)
	list.RunE = func(*cobra.Command, []string) error {
		limit, err := wanted()
		if err != nil {
			return err
		}
		all := api.UserPage{Users: []api.User{}}
		for more := true; more; more = all.NextAfter != "" && len(all.Users) < limit {
			next, err := fetch[api.UserPage](c, request{path: "/users", query: query("search", *search, "role", *role, "disabled", when(*disabled, "true"),
				"after", all.NextAfter, "limit", strconv.Itoa(min(limit-len(all.Users), api.MaxUserPage)))})
			if err != nil {
				return err
			}
			all.Users, all.Total, all.NextAfter = append(all.Users, next.value.Users...), next.value.Total, next.value.NextAfter
		}
		err = present(c, compose(all), func(p *page, all api.UserPage) { p.users(all.Users...) })
		if err == nil && !c.json && all.NextAfter != "" {
			c.remark("%s of %s; --limit or --all shows more", number(len(all.Users)), counted(all.Total, "user"))
		}
		return err
	}
	return list
}

func (p *page) users(users ...api.User) {
	if len(users) == 0 {
		p.line("no users")
		return
	}
	t := newTable("lllll", "USER", "STATE", "PASSWORD", "CLIENT ID", "ROLES")
	for _, u := range users {
		t.add(name(u.Name), cmp.Or(when(u.Disabled, "disabled"), "enabled"), cmp.Or(when(u.HasPassword, "set"), none), nameOrNone(u.ClientID), cmp.Or(names(u.Roles), none))
	}
	p.table("", t)
}

func (c *ctl) usersGetCommand() *cobra.Command {
	return command("get NAME", "Show one user", func(_ *cobra.Command, args []string) error {
		return show(c, accountRequest(http.MethodGet, "users", args[0]), func(p *page, u api.User) { p.users(u) })
	})
}

// userFlags are what adding, changing and importing have in common.
type userFlags struct {
	roles            []string
	clientID, scheme string
}

func addUserFlags(command *cobra.Command) *userFlags {
	f := new(userFlags)
	command.Flags().StringArrayVar(&f.roles, "role", nil, "a `ROLE` to hold; repeat it for several")
	command.Flags().StringVar(&f.clientID, "client-id", "", "allow only the client ids that fit this `PATTERN`, in which * is any text and %u the name")
	command.Flags().StringVar(&f.scheme, "scheme", "", "the `KIND` of hash for a plain password: pbkdf2 (the default), bcrypt, argon2id or scram-sha-256")
	suggest(command, "role")
	suggest(command, "client-id", "%u")
	suggest(command, "scheme", "pbkdf2", "bcrypt", "argon2id", "scram-sha-256")
	return f
}

// fill gives a change what it does not say itself.
func (f *userFlags) fill(change *api.UserChange) {
	if change.Roles == nil {
		change.Roles = f.roles
	}
	if change.ClientID == nil && f.clientID != "" {
		change.ClientID = &f.clientID
	}
	if change.Password != nil {
		change.Scheme = cmp.Or(change.Scheme, f.scheme)
	}
}

func addHashFlag(command *cobra.Command) *string {
	hash := command.Flags().String("hash", "", "the password's `HASH`, as a password file has it")
	suggest(command, "hash")
	return hash
}

func (c *ctl) askPassword() (*string, error) {
	password, err := c.ReadPassword()
	switch {
	case err != nil:
		return nil, err
	case len(password) == 0:
		return nil, wrongCall("the password is empty; type it, or give it on standard input")
	case !utf8.Valid(password):
		return nil, wrongCall("the password is not UTF-8; hash it with weir passwd, and give --hash")
	}
	return new(string(password)), nil
}

func (c *ctl) putUser(user, mode, verb string, change api.UserChange) error {
	r := accountRequest(http.MethodPut, "users", user, "mode", mode)
	r.body = compose(change).raw
	return show(c, r, func(p *page, done api.UsersChanged) { p.line("%s %s%s", verb, name(user), disconnected(done.Effect)) })
}

func disconnected(e api.Effect) string {
	return when(e.Disconnected > 0, ", and disconnected "+counted(e.Disconnected, "client"))
}

func (c *ctl) usersAddCommand() *cobra.Command {
	add := command("add NAME", "Add a user, with a password from the terminal or standard input", nil)
	add.Example = "  weir ctl users add sensor-17 --role device --client-id %u\n  weir ctl users add gateway-2 --role gateway --no-password"
	flags, hash := addUserFlags(add), addHashFlag(add)
	without := add.Flags().Bool("no-password", false, "the user logs in by other means, such as a certificate")
	add.MarkFlagsMutuallyExclusive("hash", "no-password", "scheme")
	add.RunE = func(_ *cobra.Command, args []string) (err error) {
		var change api.UserChange
		if *hash != "" {
			change.Hash = hash
		} else if !*without {
			if change.Password, err = c.askPassword(); err != nil {
				return err
			}
		}
		flags.fill(&change)
		return c.putUser(args[0], "add", "added", change)
	}
	return add
}

func (c *ctl) usersSetCommand() *cobra.Command {
	set := command("set NAME", "Change a user's password, roles or client ids; the rest stays", nil)
	set.Example = "  weir ctl users set sensor-17 --password\n  weir ctl users set sensor-17 --role device --role updater"
	flags, hash := addUserFlags(set), addHashFlag(set)
	ask := set.Flags().Bool("password", false, "read a new password from the terminal or standard input")
	without := set.Flags().Bool("no-password", false, "remove the password")
	noRoles := set.Flags().Bool("no-roles", false, "remove all roles")
	anyID := set.Flags().Bool("any-client-id", false, "remove the binding to client ids")
	set.MarkFlagsMutuallyExclusive("password", "hash", "no-password")
	set.MarkFlagsMutuallyExclusive("role", "no-roles")
	set.MarkFlagsMutuallyExclusive("client-id", "any-client-id")
	set.MarkFlagsOneRequired("password", "hash", "no-password", "role", "no-roles", "client-id", "any-client-id")
	set.RunE = func(_ *cobra.Command, args []string) (err error) {
		change := api.UserChange{Scheme: flags.scheme}
		if *hash != "" || *without {
			change.Hash = hash
		} else if *ask {
			if change.Password, err = c.askPassword(); err != nil {
				return err
			}
		}
		if *noRoles {
			change.Roles = []string{}
		}
		if *anyID {
			change.ClientID = new("")
		}
		flags.fill(&change)
		return c.putUser(args[0], "change", "changed", change)
	}
	return set
}

func (c *ctl) usersSwitchCommand(verb, summary string, disabled bool) *cobra.Command {
	return command(verb+" NAME", summary, func(_ *cobra.Command, args []string) error {
		return c.putUser(args[0], "change", verb+"d", api.UserChange{Disabled: &disabled})
	})
}

func (c *ctl) usersDeleteCommand() *cobra.Command {
	return command("delete NAME", "Delete a user and disconnect it; its sessions stay", func(_ *cobra.Command, args []string) error {
		return show(c, accountRequest(http.MethodDelete, "users", args[0]), func(p *page, done api.DeletedUser) {
			p.line("deleted %s%s", name(done.Name), disconnected(done.Effect))
			if done.InPasswordFile {
				p.line("a password file has the name too, so it can still log in; remove it there with weir passwd, and reload")
			}
		})
	})
}
