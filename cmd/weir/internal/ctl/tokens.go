package ctl

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func (c *ctl) tokensCommand(group Group) *cobra.Command {
	list := command("list", "List the named tokens", func(*cobra.Command, []string) error {
		return show(c, request{path: "/tokens"}, (*page).tokens)
	})
	remove := command("delete NAME", "Revoke a token, and end its requests under way", func(_ *cobra.Command, args []string) error {
		return deleteNamed(c, "/tokens/", args[0], func(p *page, t api.Token) { p.line("deleted the token %s", name(t.Name)) })
	})
	return group("tokens", "Add, list or delete named admin tokens", c.addTokenCommand(), list, remove)
}

func (c *ctl) addTokenCommand() *cobra.Command {
	var role string
	add := command("add NAME", "Make a token, and print it this once", func(_ *cobra.Command, args []string) error {
		if role == "" {
			return wrongCall("--role is needed: read, publish, operate or admin")
		}
		body := compose(api.NewToken{Name: args[0], Role: role}).raw
		return show(c, request{method: http.MethodPost, path: "/tokens", body: body}, func(p *page, t api.IssuedToken) {
			c.remark("made the token %s with the role %s; it cannot be shown again", name(t.Name), t.Role)
			p.line("%s", t.Secret)
		})
	})
	add.Example = "  weir ctl tokens add backend --role publish > backend.token"
	add.Flags().StringVar(&role, "role", "", "the `ROLE`: read sees no payloads, publish adds publishing, operate adds payloads and mending, admin is all")
	suggest(add, "role", "read", "publish", "operate", "admin")
	return add
}

func (p *page) tokens(list api.TokenList) {
	if len(list.Tokens) == 0 {
		p.line("no named tokens")
		return
	}
	t := newTable("llll", "NAME", "ROLE", "MADE", "BY")
	for _, token := range list.Tokens {
		t.add(name(token.Name), name(token.Role), p.ago(token.CreatedAt), nameOrNone(token.CreatedBy))
	}
	p.table("", t)
}

func (c *ctl) whoamiCommand() *cobra.Command {
	return command("whoami", "Show the name and the role of the token in use", func(*cobra.Command, []string) error {
		return show(c, request{path: "/whoami"}, func(p *page, t api.Token) { p.line("%s, with the role %s", name(t.Name), name(t.Role)) })
	})
}
