package why

import (
	"cmp"
	"fmt"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/bans"
)

// explainBan tells of a ban on the client id or on the session's user. The client's address is not
// known while it is away, so a ban on that shows as the cause of its last refusal or disconnect.
func (e *explanation) explainBan(list *bans.List, s *api.Session) {
	client := bans.Client{ID: e.ClientID}
	if s != nil {
		client.User = s.User
	}
	found := list.Match(client)
	if found == nil || s != nil && s.User == auth.LocalUser {
		return
	}
	ban, who, ends, noted := found.Describe(), "client id", "has no end", ""
	if ban.User != "" {
		who = "user"
	}
	if !ban.ExpiresAt.IsZero() {
		ends = "ends in " + span(ban.ExpiresAt.Sub(e.now))
	}
	if ban.Note != "" {
		noted = fmt.Sprintf(" Its note is %q.", ban.Note)
	}
	f := e.add("session", problem, "The %s %q is banned, so the client cannot connect. The ban was made %s, and %s.%s", who, cmp.Or(ban.User, ban.ClientID), e.ago(ban.CreatedAt), ends, noted)
	f.weight, f.Command = banned, "weir ctl bans delete "+ban.ID
}
