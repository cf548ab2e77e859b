package admin

import (
	"fmt"
	"log/slog"
	"math"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/ops/operator"
)

const (
	defaultPage = 100
	maxOffset   = 10_000_000
)

func (r *request) selection() operator.Selection {
	return operator.Selection{ClientID: r.query.Get("client_id"), User: r.query.Get("user"), OfflineFor: r.duration("offline_for", 0)}
}

func (a *service) sessions(r *request) error {
	selection, state := r.selection(), r.choice("state", "all", "online", "offline")
	selection.Online, selection.Offline = state == "online", state == "offline"
	order := api.Order(r.choice("sort", "bytes", "messages", "oldest", "offline", "id"))
	selection.OrdersByAge, selection.After = order == api.ByOldest, r.query.Get("after")
	limit, offset := r.number("limit", defaultPage, 1, api.MaxSessionPage), r.number("offset", 0, 0, maxOffset)
	if r.err != nil {
		return r.err
	}
	page, err := a.Whole.Sessions(r.Context(), selection, order, offset, limit)
	if err != nil {
		return err
	}
	r.warnIfIncomplete(page.Incomplete)
	return answer(r, page)
}

// aboutSession names the session in an error.
func aboutSession(r *request, err error) error { return fmt.Errorf("%q: %w", r.clientID(), err) }

func (a *service) session(r *request) error {
	session, err := a.Whole.Session(r.clientID())
	if err != nil {
		return aboutSession(r, err)
	}
	return answer(r, session)
}

func (a *service) why(r *request) error {
	clientID, topic := r.clientID(), r.topic("topic")
	if r.err != nil {
		return r.err
	}
	explanation, err := a.Whole.Explain(r.Context(), clientID, topic)
	if err != nil {
		return err
	}
	return answer(r, explanation)
}

func (a *service) deleteSession(r *request) error {
	var was api.Summary
	err := a.Whole.WhileOwned(r.clientID(), func() (err error) {
		was, err = a.Operator.Delete(r.clientID())
		return err
	})
	if err != nil {
		return aboutSession(r, err)
	}
	result := api.Deletion{Sessions: 1, Messages: was.Messages(), Bytes: was.Bytes(), ClientIDs: []string{was.ClientID}}
	return logAndAnswer(a, r, "delete", result, slog.String("client", was.ClientID), slog.Int("messages", result.Messages))
}

func (a *service) deleteSessions(r *request) error {
	selection, dryRun := r.selection(), r.flag("dry_run")
	switch {
	case r.err != nil:
		return r.err
	case selection.OfflineFor == 0 && selection.User == "":
		return badRequest("user or offline_for is needed")
	case selection.OfflineFor == 0 && selection.User == auth.LocalUser:
		return badRequest("user: the sessions of %s are the broker's own; delete one by its id, or give offline_for", auth.LocalUser)
	}
	result, err := a.Whole.DeleteSessions(r.Context(), selection, dryRun)
	if err != nil {
		return err
	}
	r.warnIfIncomplete(result.Incomplete)
	if result.DryRun {
		return answer(r, result)
	}
	return logAndAnswer(a, r, "delete", result, slog.Duration("offline_for", selection.OfflineFor), slog.String("client_pattern", selection.ClientID),
		slog.String("user", selection.User), slog.Int("sessions", result.Sessions), slog.Int("messages", result.Messages), incompleteAttr(result.Incomplete))
}

func (a *service) kick(r *request) error {
	if err := a.Operator.Kick(r.clientID()); err != nil {
		return aboutSession(r, err)
	}
	return logAndAnswer(a, r, "kick", api.Kicked{ClientID: r.clientID()}, slog.String("client", r.clientID()))
}

func (a *service) kickUser(r *request) error {
	r.require("user")
	user := r.query.Get("user")
	if user == auth.LocalUser {
		r.wrong("user", "is the broker's own; kick one of its connections by its id")
	}
	if r.err != nil {
		return r.err
	}
	kicked, err := a.Whole.KickUser(r.Context(), user)
	if err != nil {
		return err
	}
	r.warnIfIncomplete(kicked.Incomplete)
	return logAndAnswer(a, r, "kick", kicked, slog.String("user", user), slog.Int("disconnected", kicked.Disconnected), incompleteAttr(kicked.Incomplete))
}

func (a *service) purge(r *request) error {
	var n int
	err := a.Whole.WhileOwned(r.clientID(), func() (err error) {
		n, err = a.Operator.Purge(r.clientID())
		return err
	})
	if err != nil {
		return aboutSession(r, err)
	}
	return logAndAnswer(a, r, "purge", api.Purged{ClientID: r.clientID(), Messages: n}, slog.String("client", r.clientID()), slog.Int("messages", n))
}

func (a *service) release(r *request) error {
	r.require("packet_id")
	result := api.Released{ClientID: r.clientID(), PacketID: r.number("packet_id", 0, 1, math.MaxUint16), Incoming: r.flag("incoming")}
	if r.err != nil {
		return r.err
	}
	release := func() error { return a.Operator.Release(result.ClientID, uint16(result.PacketID), result.Incoming) }
	if err := a.Whole.WhileOwned(result.ClientID, release); err != nil {
		return aboutSession(r, err)
	}
	return logAndAnswer(a, r, "release", result, slog.String("client", result.ClientID), slog.Int("packet_id", result.PacketID), slog.Bool("incoming", result.Incoming))
}
