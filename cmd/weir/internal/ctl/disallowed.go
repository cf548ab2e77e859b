package ctl

import (
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func (c *ctl) disallowedCommand(group Group) *cobra.Command {
	call := func(method, verb string) func(*cobra.Command, []string) error {
		return func(*cobra.Command, []string) error {
			r := request{method: method, path: "/disallowed", slow: true, onEachNode: method == http.MethodDelete}
			return show(c, r, func(p *page, d api.Disallowed) { p.disallowed(d, verb) })
		}
	}
	return group("disallowed", "List or delete stored messages with control characters or non-characters",
		command("list", "List the queued messages, retained values and wills that have a control character or a non-character", call(http.MethodGet, "found")),
		command("delete", "Delete the messages that list shows, and nothing else", call(http.MethodDelete, "deleted")))
}

func (p *page) disallowed(d api.Disallowed, verb string) {
	t := newTable("llrll", "KIND", "TOPIC", "COUNT", "CLIENTS", "CAUSE")
	unlisted := d.Queued + d.Retained + d.Wills
	for _, item := range d.Items {
		clients := make([]string, len(item.ClientIDs))
		for i, id := range item.ClientIDs {
			clients[i] = name(id)
		}
		t.add(item.Kind, name(item.Topic), number(item.Count), strings.Join(clients, " ")+when(len(clients) == 0, none), item.Cause)
		unlisted -= item.Count
	}
	if len(d.Items) > 0 {
		p.table("", t)
	}
	if unlisted > 0 {
		p.line("... and %s more", number(unlisted))
	}
	p.line("%s %s, %s and %s", verb, counted(d.Queued, "queued message"), counted(d.Retained, "retained value"), counted(d.Wills, "will"))
}
