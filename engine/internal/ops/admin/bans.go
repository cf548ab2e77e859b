package admin

import (
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/bans"
)

func (a *service) bans(r *request) error {
	limit, offset := r.number("limit", defaultPage, 1, api.MaxBanPage), r.number("offset", 0, 0, maxOffset)
	address, err := netip.ParseAddr(r.query.Get("address"))
	if err != nil && r.query.Get("address") != "" {
		r.wrong("address", "is not an IP address")
	}
	if r.err != nil {
		return r.err
	}
	all := a.Operator.Bans.All()
	if client := (bans.Client{ID: r.query.Get("client_id"), User: r.query.Get("user"), Address: address}); client != (bans.Client{}) {
		all = slices.DeleteFunc(all, func(ban *bans.Ban) bool { return !ban.Covers(client) })
	}
	page := api.BanPage{Bans: []api.Ban{}, Total: len(all)}
	for _, ban := range all[min(offset, len(all)):min(offset+limit, len(all))] {
		page.Bans = append(page.Bans, ban.Describe())
	}
	if offset+limit < len(all) {
		page.NextOffset = offset + limit
	}
	return answer(r, page)
}

func (a *service) addBan(r *request) error {
	body, err := readJSON[api.NewBan](r, "ban", maxSmallBody)
	if err != nil {
		return err
	}
	wanted := api.Ban{ClientID: body.ClientID, User: body.User, Address: body.Address, Note: body.Note, CreatedBy: callerOf(r.Request).Name}
	if body.For != nil {
		d, ok := parseDuration(*body.For)
		if !ok {
			return badRequest("for: %.100q %s", *body.For, notADuration)
		}
		wanted.ExpiresAt = time.Now().Add(d)
	}
	made, err := a.Whole.Ban(r.Context(), wanted)
	if made.ID != "" {
		a.audit(r.Request, "ban", append(banAttrs(made.Ban), slog.Int("disconnected", made.Disconnected))...)
	}
	if err != nil {
		return err
	}
	r.warnIfUnconfirmed(made.Incomplete)
	return answer(r, made)
}

func (a *service) deleteBan(r *request) error {
	was, unconfirmed, err := a.Whole.Unban(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	r.warnIfUnconfirmed(unconfirmed)
	return logAndAnswer(a, r, "delete ban", was, banAttrs(was)...)
}

func banAttrs(ban api.Ban) []slog.Attr {
	attrs := []slog.Attr{slog.String("ban", ban.ID), slog.String("client", ban.ClientID), slog.String("user", ban.User), slog.String("address", ban.Address), slog.String("note", ban.Note)}
	attrs = slices.DeleteFunc(attrs, func(attr slog.Attr) bool { return attr.Value.String() == "" })
	if !ban.ExpiresAt.IsZero() {
		attrs = append(attrs, slog.Time("until", ban.ExpiresAt))
	}
	return attrs
}
