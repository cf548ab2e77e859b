package admin

import "log/slog"

func (a *service) disallowed(r *request) error {
	found, err := a.Whole.Disallowed(r.Context(), false)
	if err != nil {
		return err
	}
	r.warnIfIncomplete(found.Incomplete)
	return answer(r, found)
}

func (a *service) deleteDisallowed(r *request) error {
	removed, err := a.Whole.Disallowed(r.Context(), true)
	if err != nil {
		return err
	}
	r.warnIfIncomplete(removed.Incomplete)
	return logAndAnswer(a, r, "delete disallowed", removed, slog.Int("queued", removed.Queued), slog.Int("retained", removed.Retained), slog.Int("wills", removed.Wills),
		incompleteAttr(removed.Incomplete))
}
