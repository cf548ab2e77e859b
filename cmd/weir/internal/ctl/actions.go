package ctl

import (
	"net/http"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func (c *ctl) kickCommand() *cobra.Command {
	var user string
	kick := c.onSession("kick [ID]", "Close a client's connection, or all of a user's; a persistent session stays", func(args []string) error {
		switch {
		case len(args) == 0 && user == "":
			return wrongCall("an ID is needed, or --user")
		case len(args) == 1 && user != "":
			return wrongCall("give an ID or --user, not both")
		case user != "":
			return show(c, request{method: http.MethodPost, path: "/kick", query: query("user", user), onEachNode: true}, func(p *page, k api.KickedUser) {
				p.line("closed %s of the user %s", counted(k.Disconnected, "connection"), name(user))
			})
		}
		return show(c, sessionRequest(http.MethodPost, args[0], "/kick"), func(p *page, _ api.Kicked) { p.line("disconnected %s", name(args[0])) })
	})
	kick.Flags().StringVar(&user, "user", "", "close every connection of `USER`")
	suggest(kick, "user")
	return kick
}

func (c *ctl) purgeCommand() *cobra.Command {
	return c.onSession("purge ID", "Drop the messages in a session's queue; those in flight stay", func(args []string) error {
		return show(c, sessionRequest(http.MethodPost, args[0], "/purge"), func(p *page, o api.Purged) {
			p.line("purged %s from the queue of %s", counted(o.Messages, "message"), name(args[0]))
		})
	})
}

func (c *ctl) releaseCommand() *cobra.Command {
	var incoming bool
	release := c.onSession("release ID PACKET-ID", "End the exchange under one stuck packet id", func(args []string) error {
		if id, err := strconv.ParseUint(args[1], 10, 16); err != nil || id == 0 {
			return wrongCall("%q is not a packet id, which is a number from 1 to 65535", args[1])
		}
		return show(c, sessionRequest(http.MethodPost, args[0], "/release", "packet_id", args[1], "incoming", when(incoming, "true")), func(p *page, _ api.Released) {
			p.line("released %spacket id %s of %s", when(incoming, "incoming "), args[1], name(args[0]))
		})
	})
	release.Flags().BoolVar(&incoming, "incoming", false, "the id is that of a QoS 2 message from the client, not to it")
	return release
}

func (c *ctl) deleteCommand() *cobra.Command {
	var chosen selection
	var dryRun bool
	remove := c.onSession("delete [ID]", "Delete a session, a user's sessions, or all that have been offline for a time", func(args []string) error {
		switch {
		case len(args) == 1 && (dryRun || chosen != selection{}):
			return wrongCall("--offline-for, --client, --user and --dry-run choose among many sessions, and do not go with an ID")
		case len(args) == 1:
			return show(c, sessionRequest(http.MethodDelete, args[0], ""), func(p *page, o api.Deletion) {
				p.line("deleted the session of %s, with %s", name(args[0]), held(o))
			})
		case chosen.offlineFor == "" && chosen.user == "":
			return wrongCall("an ID, --user USER or --offline-for TIME is needed")
		}
		r := request{method: http.MethodDelete, path: "/sessions", query: query(chosen.pairs("dry_run", when(dryRun, "true"))...), slow: true, onEachNode: !dryRun}
		return show(c, r, func(p *page, o api.Deletion) { p.deletion(o, dryRun) })
	})
	remove.Example = "  weir ctl delete sensor-17\n  weir ctl delete --user dev-3\n  weir ctl delete --offline-for 30d --dry-run"
	c.addSelection(remove, &chosen)
	remove.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would be deleted")
	return remove
}

func held(o api.Deletion) string {
	return counted(o.Messages, "message") + when(o.Bytes > 0, " ("+size(o.Bytes)+")")
}

func (p *page) deletion(o api.Deletion, dryRun bool) {
	for _, id := range o.ClientIDs {
		p.line("%s", name(id))
	}
	if more := o.Sessions - len(o.ClientIDs); more > 0 {
		p.line("... and %s more", number(more))
	}
	verb := "deleted"
	if dryRun {
		verb = "would delete"
	}
	p.line("%s %s, with %s", verb, counted(o.Sessions, "session"), held(o))
}
