package admin

import (
	"log/slog"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
)

// maxSmallBody bounds a body that has a few names in it.
const maxSmallBody = 1 << 20

func (a *service) whoami(r *request) error { return answer(r, callerOf(r.Request).Describe()) }

func (a *service) tokens(r *request) error { return answer(r, api.TokenList{Tokens: a.Tokens.All()}) }

func (a *service) addToken(r *request) error {
	wanted, err := readJSON[api.NewToken](r, "token", maxSmallBody)
	if err != nil {
		return err
	}
	var issued api.IssuedToken
	unconfirmed, err := a.Whole.Change(r.Context(), func() (err error) {
		issued, err = a.Tokens.Issue(wanted, callerOf(r.Request))
		return err
	})
	if err != nil {
		return err
	}
	r.warnIfUnconfirmed(unconfirmed)
	return logAndAnswer(a, r, "add token", issued, slog.String("name", issued.Name), slog.String("role", issued.Role))
}

func (a *service) deleteToken(r *request) error {
	var was *admintoken.Token
	unconfirmed, err := a.Whole.Change(r.Context(), func() (err error) {
		was, err = a.Tokens.Delete(r.PathValue("name"))
		return err
	})
	if err != nil {
		return err
	}
	r.warnIfUnconfirmed(unconfirmed)
	return logAndAnswer(a, r, "delete token", was.Describe(), slog.String("name", was.Name), slog.String("role", was.Role.String()))
}
