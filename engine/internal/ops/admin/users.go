package admin

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/accounts"
)

const (
	maxAccountBody = 2 << 20
	maxUsersBody   = 128 << 20
	// loggedNames is how many users the line for a change to many names.
	loggedNames = 10
)

// accountName is the user or role of a request. One that cannot be a path segment is in the query.
func (r *request) accountName() string { return cmp.Or(r.query.Get("name"), r.PathValue("name")) }

func (r *request) mode() accounts.Mode {
	return accounts.Mode(r.choice("mode", string(accounts.Either), string(accounts.Add), string(accounts.Change)))
}

// accountError gives an error its status, and names what was not found.
func accountError(r *request, err error) error {
	_, invalid := errors.AsType[accounts.Invalid](err)
	if name := r.accountName(); name != "" && !invalid && !errors.Is(err, accounts.ErrOff) {
		err = fmt.Errorf("%.80q: %w", name, err)
	}
	switch {
	case invalid:
		return statusError{http.StatusBadRequest, err}
	case errors.Is(err, accounts.ErrNoUser), errors.Is(err, accounts.ErrNoRole):
		return statusError{http.StatusNotFound, err}
	case errors.Is(err, accounts.ErrOff), errors.Is(err, accounts.ErrExists):
		return statusError{http.StatusConflict, err}
	}
	return err
}

func answerAccount[T any](r *request, body T, err error) error {
	if err != nil {
		return accountError(r, err)
	}
	return answer(r, body)
}

func (a *service) users(r *request) error {
	q := api.UserQuery{Search: r.query.Get("search"), Role: r.query.Get("role"), After: r.query.Get("after"), Limit: r.number("limit", defaultPage, 1, api.MaxUserPage)}
	if r.query.Has("disabled") {
		q.Disabled = new(r.flag("disabled"))
	}
	if r.err != nil {
		return r.err
	}
	page, err := a.Accounts.Users(q)
	return answerAccount(r, page, err)
}

func (a *service) user(r *request) error {
	user, err := a.Accounts.User(r.accountName())
	return answerAccount(r, user, err)
}

func (a *service) putUser(r *request) error {
	change, err := readJSON[api.UserChange](r, "user", maxAccountBody)
	mode := r.mode()
	if err := cmp.Or(r.err, err); err != nil {
		return err
	}
	if change.Name != "" && change.Name != r.accountName() {
		return badRequest("name: %.80q is not the name in the path; a user cannot be renamed", change.Name)
	}
	change.Name = r.accountName()
	done, err := a.Whole.PutUsers(r.Context(), mode, []api.UserChange{change})
	if err != nil {
		return accountError(r, err)
	}
	attrs := []slog.Attr{slog.String("user", change.Name), slog.Bool("added", done.Added > 0), slog.Bool("new_password", change.Password != nil || change.Hash != nil)}
	if change.Roles != nil {
		attrs = append(attrs, slog.String("roles", fmt.Sprintf("%q", change.Roles)))
	}
	if change.ClientID != nil {
		attrs = append(attrs, slog.String("client_pattern", *change.ClientID))
	}
	if change.Disabled != nil {
		attrs = append(attrs, slog.Bool("disabled", *change.Disabled))
	}
	r.warnIfUnconfirmed(done.Incomplete)
	return logAndAnswer(a, r, "put_user", done, append(attrs, slog.Int("disconnected", done.Disconnected))...)
}

func (a *service) putUsers(r *request) error {
	changes, err := readList[api.UserChange](r, "user", maxUsersBody)
	mode := r.mode()
	if err := cmp.Or(r.err, err); err != nil {
		return err
	}
	done, err := a.Whole.PutUsers(r.Context(), mode, changes)
	if err != nil {
		return accountError(r, err)
	}
	var names []string
	for _, change := range changes[:min(len(changes), loggedNames)] {
		names = append(names, change.Name)
	}
	r.warnIfUnconfirmed(done.Incomplete)
	return logAndAnswer(a, r, "put_users", done, slog.Int("added", done.Added), slog.Int("changed", done.Changed),
		slog.String("first_users", fmt.Sprintf("%q", names)), slog.Int("disconnected", done.Disconnected))
}

func (a *service) deleteUser(r *request) error {
	done, err := a.Whole.DeleteUser(r.Context(), r.accountName())
	if err != nil {
		return accountError(r, err)
	}
	r.warnIfUnconfirmed(done.Incomplete)
	return logAndAnswer(a, r, "delete_user", done, slog.String("user", done.Name), slog.Int("disconnected", done.Disconnected))
}

func (a *service) roles(r *request) error {
	limit := r.number("limit", defaultPage, 1, api.MaxUserPage)
	if r.err != nil {
		return r.err
	}
	page, err := a.Accounts.Roles(r.query.Get("search"), r.query.Get("after"), limit)
	return answerAccount(r, page, err)
}

func (a *service) role(r *request) error {
	role, err := a.Accounts.Role(r.accountName())
	return answerAccount(r, role, err)
}

func (a *service) putRole(r *request) error {
	change, err := readJSON[api.RoleChange](r, "role", maxAccountBody)
	if err != nil {
		return err
	}
	done, err := a.Whole.PutRole(r.Context(), r.accountName(), change.Rules)
	if err != nil {
		return accountError(r, err)
	}
	r.warnIfUnconfirmed(done.Incomplete)
	return logAndAnswer(a, r, "put_role", done, slog.String("role", done.Name), slog.Int("rules", len(done.Rules)), slog.Int("sessions", done.Sessions))
}

func (a *service) deleteRole(r *request) error {
	done, err := a.Whole.DeleteRole(r.Context(), r.accountName())
	if err != nil {
		return accountError(r, err)
	}
	r.warnIfUnconfirmed(done.Incomplete)
	return logAndAnswer(a, r, "delete_role", done, slog.String("role", done.Name), slog.Int("sessions", done.Sessions))
}
