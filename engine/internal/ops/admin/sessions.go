package admin

import (
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/ops/operator"
)

const (
	defaultPage = 100
	maxOffset   = 10_000_000
	// shownDeleted is how many client ids the answer to a deletion of many names.
	shownDeleted = 1000
)

func (r *request) selection() operator.Selection {
	return operator.Selection{ClientID: r.query.Get("client_id"), User: r.query.Get("user"), OfflineFor: r.duration("offline_for", 0)}
}

func (a *service) sessions(r *request) error {
	selection, state := r.selection(), r.choice("state", "all", "online", "offline")
	selection.Online, selection.Offline = state == "online", state == "offline"
	order := api.Order(r.choice("sort", "bytes", "messages", "oldest", "offline", "id"))
	selection.OrdersByAge = order == api.ByOldest
	limit, offset := r.number("limit", defaultPage, 1, api.MaxSessionPage), r.number("offset", 0, 0, maxOffset)
	if r.err != nil {
		return r.err
	}
	first, total, err := a.Operator.Sessions(selection, order.Compare, offset+limit)
	if err != nil {
		return err
	}
	page := api.SessionPage{Sessions: first[min(offset, len(first)):], Total: total}
	if offset+limit < total {
		page.NextOffset = offset + limit
	}
	return answer(r, page)
}

// aboutSession names the session in an error.
func aboutSession(r *request, err error) error { return fmt.Errorf("%q: %w", r.clientID(), err) }

func (a *service) session(r *request) error {
	session, err := a.explainer.Session(r.clientID(), "")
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
	explanation, err := a.explainer.Explain(clientID, topic)
	if err != nil {
		return err
	}
	return answer(r, explanation)
}

func countDeleted(d *api.Deletion, s api.Summary) {
	d.Sessions, d.Messages, d.Bytes = d.Sessions+1, d.Messages+s.Messages(), d.Bytes+s.Bytes()
	if len(d.ClientIDs) < shownDeleted {
		d.ClientIDs = append(d.ClientIDs, s.ClientID)
	}
}

func (a *service) deleteSession(r *request) error {
	was, err := a.Operator.Delete(r.clientID())
	if err != nil {
		return aboutSession(r, err)
	}
	var result api.Deletion
	countDeleted(&result, was)
	return logAndAnswer(a, r, "delete", result, slog.String("client", was.ClientID), slog.Int("messages", result.Messages))
}

func (a *service) deleteSessions(r *request) error {
	selection, result := r.selection(), api.Deletion{DryRun: r.flag("dry_run"), ClientIDs: []string{}}
	switch {
	case r.err != nil:
		return r.err
	case selection.OfflineFor == 0 && selection.User == "":
		return badRequest("user or offline_for is needed")
	case selection.OfflineFor == 0 && selection.User == auth.LocalUser:
		return badRequest("user: the sessions of %s are the broker's own; delete one by its id, or give offline_for", auth.LocalUser)
	}
	if err := a.Operator.DeleteAll(selection, result.DryRun, func(s api.Summary) { countDeleted(&result, s) }); err != nil {
		return err
	}
	slices.Sort(result.ClientIDs)
	if result.DryRun {
		return answer(r, result)
	}
	return logAndAnswer(a, r, "delete", result, slog.Duration("offline_for", selection.OfflineFor), slog.String("client_pattern", selection.ClientID),
		slog.String("user", selection.User), slog.Int("sessions", result.Sessions), slog.Int("messages", result.Messages))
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
	closed, err := a.Operator.KickUser(user)
	if err != nil {
		return err
	}
	return logAndAnswer(a, r, "kick", api.KickedUser{User: user, Disconnected: closed}, slog.String("user", user), slog.Int("disconnected", closed))
}

func (a *service) purge(r *request) error {
	n, err := a.Operator.Purge(r.clientID())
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
	if err := a.Operator.Release(result.ClientID, uint16(result.PacketID), result.Incoming); err != nil {
		return aboutSession(r, err)
	}
	return logAndAnswer(a, r, "release", result, slog.String("client", result.ClientID), slog.Int("packet_id", result.PacketID), slog.Bool("incoming", result.Incoming))
}
