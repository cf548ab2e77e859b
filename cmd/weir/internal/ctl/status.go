package ctl

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func bridgeState(b *api.Bridge, now time.Time) string {
	return cmp.Or(when(b.Connected, "up"), "DOWN") + " for " + span(now.Sub(b.Since)) + when(b.Connects == 0, ", never connected")
}

func bridgeProblems(b *api.Bridge) string {
	return join(when(!b.Connected, b.LastError), when(b.Connected, b.NoRoom), when(len(b.RefusedFilters) > 0, "the remote refuses "+names(b.RefusedFilters)),
		when(b.HeldMessages > 0, "holds "+counted(b.HeldMessages, "refused message")), join(b.Warnings...))
}

func (c *ctl) statusCommand() *cobra.Command {
	return command("status", "Show what the broker holds, and what it has dropped", func(*cobra.Command, []string) error {
		return show(c, request{path: "/status"}, (*page).status)
	})
}

func (p *page) status(s api.Status) {
	t := newTable("ll")
	t.field("Weir", s.Version, "up "+span(s.Now.Sub(s.StartedAt)), counted(s.Shards, "shard"))
	t.field("Node", s.Node, when(s.Node != "", "with figures summed over "+join(s.Nodes...)))
	t.field("REFUSING", when(s.Refusing != "", "QoS 1 and 2 messages for some or all sessions, because of "+s.Refusing))
	t.field("Listeners", s.Listeners...)
	t.field("Connections", number(s.Connections))
	t.field("Sessions", number(s.OnlineSessions)+" online", number(s.OfflineSessions)+" offline", counted(s.Subscriptions, "subscription"))
	t.field("Queued", counted(s.QueuedMessages, "message"), size(s.QueuedBytes), number(s.InflightMessages)+" more in flight")
	t.field("Retained", counted(s.RetainedMessages, "value"), size(s.RetainedBytes))
	t.field("Messages", number(s.Received)+" received", number(s.Delivered)+" delivered")
	t.field("Memory", size(s.MemoryBytes), "of which queues "+size(s.QueueMemoryBytes))
	if s.Sync == "memory" {
		t.field("Log", "none: store.sync is memory")
	} else {
		t.field("Log", size(s.LogBytes), counted(s.Compactions, "compaction"))
		t.field("Sync", s.Sync, counted(s.Syncs, "sync"), when(s.Syncs > 0, fmt.Sprintf("%.2f ms on average", 1000*s.SyncSeconds/float64(s.Syncs))))
	}
	p.table("", t)
	p.bridges(s.Bridges, s.Now)
	p.section("Webhooks", webhookTable(s.Webhooks, s.Now), 0)
	p.reasons("Dropped since the start", "MESSAGES", s.Dropped)
	p.reasons("Closed since the start", "CONNECTIONS", s.Closed)
}

func (p *page) bridges(all []api.Bridge, now time.Time) {
	t := newTable("lllrrrrl", "NAME", "STATE", "ADDRESS", "QUEUED", "OUT", "IN", "DROPPED", "PROBLEM")
	for _, b := range all {
		t.add(b.Name, bridgeState(&b, now), b.Address, number(b.QueuedMessages), number(b.Out), number(b.In), number(b.Dropped), bridgeProblems(&b))
	}
	p.section("Bridges", t, 0)
}

func (p *page) reasons(title, unit string, counts map[string]uint64) {
	t := newTable("lr", "REASON", unit)
	for _, reason := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	}) {
		t.add(reason, number(counts[reason]))
	}
	p.section(title, t, 0)
}

func (c *ctl) reloadCommand() *cobra.Command {
	return command("reload", "Read the settings and their files again, as on SIGHUP", func(*cobra.Command, []string) error {
		err := show(c, request{method: http.MethodPost, path: "/reload"}, func(p *page, r api.Reloaded) {
			p.line("reloaded%s%s", when(r.Node != "", " the node "+r.Node+", and no other"), when(len(r.NeedRestart) > 0, "; these take effect only after a restart: "+strings.Join(r.NeedRestart, ", ")))
		})
		if err != nil {
			return fmt.Errorf("reload: %w", err)
		}
		return nil
	})
}

func (c *ctl) compactCommand() *cobra.Command {
	return command("compact", "Give back the room that dead data takes in the log", func(*cobra.Command, []string) error {
		return show(c, request{method: http.MethodPost, path: "/compact", slow: true, onEachNode: true}, func(p *page, r api.Compacted) {
			p.line("compacted the log from %s to %s%s", size(r.BytesBefore), size(r.BytesAfter), when(r.Node != "", " on the node "+r.Node+", and those of the others"))
			p.line("the segment being written is left alone")
		})
	})
}
