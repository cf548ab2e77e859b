package sim

// An operator purges queues, and compacts, and reloads other access rules or caps. One command runs at a time, beside
// everything else, and a power cut may end it at any point.

import (
	"context"
	"errors"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// A policy is the rules for all clients, and the topics that those keep from them.
type policy struct {
	rules  *auth.Rules
	denied []string
}

func newPolicy(file string, checks *acl.Checks, denied ...string) *policy {
	rules, err := acl.Parse("acl", []byte(file))
	if err != nil {
		panic(err)
	}
	return &policy{&auth.Rules{Anonymous: true, AllowDeniedWill: true, ACL: rules, Checks: checks}, denied}
}

var (
	openPolicy = &policy{rules: &auth.Rules{Anonymous: true}}
	// Under a program's hook, each record lists its recipients.
	hookPolicy = newPolicy("topic #", &acl.Checks{Receive: func(_, _, _ string) bool { return true }})
	policies   = []*policy{
		openPolicy, openPolicy, hookPolicy,
		newPolicy("topic #\ntopic deny a/y", nil, "a/y"),
		newPolicy("topic write #\ntopic read a/#\ntopic read +/x", nil, "b/y", "r/y", "r/z"),
		newPolicy("topic #", &acl.Checks{Receive: func(_, _, topic string) bool { return topic != "a/x" }}, "a/x"),
	}
)

// A term is a time in which a policy may have held.
type term struct {
	*policy
	until moment
}

// A command is one that an operator has begun.
type command struct {
	name   string
	result chan error
	// ended is called when it has returned, or with finished false when the power is cut.
	ended func(finished bool)
}

func (w *world) command(name string, run func() error) *command {
	w.tracef("the operator begins to %s", name)
	c := &command{name: name, result: make(chan error, 1), ended: func(bool) {}}
	w.broker.command = c
	go func() { c.result <- run() }()
	w.broker.gates.collect()
	return c
}

func (w *world) mayCommand() bool {
	b := w.broker
	return b.ready.Load() && !b.stopping() && b.command == nil
}

// noticeCommand looks whether the command has returned.
func (w *world) noticeCommand() {
	c := w.broker.command
	if c == nil || len(c.result) == 0 || w.disk.failed {
		return
	}
	w.broker.command = nil
	w.tracef("the operator's %s has returned", c.name)
	if err := <-c.result; err != nil && !errors.Is(err, visits.ErrNoSession) {
		w.fail(broken, "%s: %v", c.name, err)
	}
	c.ended(true)
}

func (w *world) finishCommand() {
	for waits := 0; w.broker.command != nil; waits++ {
		if waits == 2000 {
			w.fail(stuck, "the operator's %s never returns", w.broker.command.name)
		}
		w.finishWork()
		w.sleep(1 + waits/10)
	}
}

// compact needs the keeper to be idle, or its select would choose at random. So it is left out
// where that may sleep in the middle of a step.
func (w *world) compact() {
	if w.mayCommand() && !w.profile.space.Shed && !w.profile.diskFaults {
		w.finishWork()
		w.beginCompaction()
	}
}

func (w *world) beginCompaction() {
	st := w.broker.store
	w.command("compact", func() error { return st.Compact(context.Background()) })
}

// purge must have taken all that was queued before it, once it returns.
func (c *client) purge() {
	w, b := c.world, c.world.broker
	if !w.profile.purges || !w.mayCommand() {
		return
	}
	before, sess := b.log.Posted(), b.hub.Shards[b.hub.Home(c.id)].ByID(c.id)
	if sess == nil {
		return
	}
	onDisk, _, _ := sess.State.OnDisk()
	w.count(backlogPurged, onDisk.Messages > 0)
	c.purging = true
	w.command("purge "+c.id, func() error {
		_, err := operator.New(b.conns).Purge(c.id)
		return err
	}).ended = func(finished bool) {
		c.purging, c.purgedAt = false, w.moment()
		if queue := w.shadow.queueOf(sess.Session); finished && !sess.State.Ended() && len(queue) > 0 && queue[0].number <= before && w.shadowIgnores == 0 {
			w.fail(resurrected, "%s has been purged after message %d, and still has %+v", c.id, before, queue)
		}
	}
}

// mayBePurged reports whether a purge can have taken m from the client's queue.
func (c *client) mayBePurged(m *publication) bool {
	return c.purging || c.purgedAt.set() && m.sentAt.before(c.purgedAt)
}

func (w *world) reload() {
	if !w.profile.reloads || !w.mayCommand() {
		return
	}
	b, old := w.broker, len(w.terms)-1
	config, next := *b.hub.Settings.Load(), pick(w.rand, policies...)
	config.Auth, w.terms = next.rules, append(w.terms, term{policy: next})
	config.Overrides = slices.Clone(config.Overrides)
	for i, c := range w.clients {
		config.Overrides[i].Caps = c.caps
		if isCapped(c.caps) && oneIn(w.rand, 2) {
			lifted := *quota.Uncapped
			lifted.MaxInflight, lifted.MaxInflightV3 = c.caps.MaxInflight, c.caps.MaxInflightV3
			config.Overrides[i].Caps, c.capsLifted = &lifted, true
			w.tracef("%s will have no caps", c.id)
		}
		sess := b.hub.Shards[b.hub.Home(c.id)].ByID(c.id)
		w.count(policyChangedOverBacklog, sess != nil && sess.State.Lags() && next != w.terms[old].policy)
	}
	w.profile.config.Overrides = config.Overrides
	w.tracef("the next policy denies %v, with a hook: %t", next.denied, next.rules.Checks != nil)
	w.command("reload", func() error {
		_, err := b.conns.Reload(&config, func() {})
		return err
	}).ended = func(bool) { w.terms[old].until = w.moment() }
}

// denies reports whether some, and whether all, of the policies since a moment keep a topic from clients.
func (w *world) denies(topic string, since moment) (some, all bool) {
	all = true
	for _, t := range w.terms {
		if !t.until.before(since) {
			denied := slices.Contains(t.denied, topic)
			some, all = some || denied, all && denied
		}
	}
	return some, all
}

func (w *world) mayDeny(m *publication) bool {
	some, _ := w.denies(m.topic, m.sentAt)
	return some
}
