package conn

import (
	"cmp"
	"errors"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// Identify says who sent the CONNECT. scram is the last message of the exchange
// that showed it, or nil.
func (h *Hello) Identify(id *auth.Identity, scram []byte) error {
	h.identity, h.User, h.Rights, h.scram = id, id.User, id.Rights, scram
	h.Local = id == auth.Local
	if h.Local {
		h.keepAlive, h.imposed = 0, false
	}
	return h.check()
}

// judge returns the policy of a client that may connect, or why it may not. holder is the user of the session
// with its id, if there is one. It runs on the shard, so that a reload cannot come between it and the session.
func (s *Set) judge(hello *Hello, holder string) (policy *acl.Policy, cause hangup.Cause, detail string) {
	if ban := s.server.banOn(hello); ban != nil {
		return nil, hangup.Banned, ban.Detail()
	}
	rules := s.Config.Auth.On(int(hello.Listener))
	if rules == nil || hello.identity == auth.Local {
		return nil, 0, ""
	}
	if detail := cmp.Or(rules.Revoked(hello.identity), rules.Bars(hello.identity, hello.ClientID)); detail != "" {
		return nil, hangup.Revoked, detail
	}
	// A session without a user is nobody's, or an anonymous client could keep a
	// device from its own client id. One that is won from another user is ended as the winner attaches.
	if holder != "" && holder != hello.User && (rules.OwnsSessions() || holder == auth.LocalUser) && !rules.Wins(hello.User, holder, hello.ClientID) {
		return nil, hangup.ForeignSession, "the client id has a session of another user"
	}
	policy = rules.PolicyWith(hello.Rights, hello.User, hello.ClientID)
	if hello.Will != nil && !policy.CanWrite(hello.Will.Topic) {
		if !rules.AllowDeniedWill {
			return nil, hangup.WillDenied, "the will is refused: " + refusal.DenialBy(policy).Detail
		}
		s.Hub.Logger.IgnoredWill(hello.ClientID, hello.Will.Topic, refusal.DenialBy(policy).Detail)
		hello.Will = nil
	}
	if !policy.IsFromSet() && rules.ACL.LosesGrants(hello.User, hello.ClientID) {
		s.Hub.Logger.VoidedPatterns(hello.ClientID, hello.User)
	}
	return policy, 0, ""
}

// refuse answers a CONNECT that its shard does not accept.
func (c *Conn) refuse(hello *Hello, cause hangup.Cause, detail string) {
	s := c.set
	s.Counts.Closed[cause]++
	s.Hub.Logger.Closed(cause, hello.ClientID, hello.User, c.remote(), detail)
	s.NoteRefusal(hello.ClientID, cause, detail)
	c.replyExplained(detail, func(dst []byte, properties codec.Properties) []byte {
		return (&codec.Connack{Reason: cause.ConnackCode(), Properties: properties}).Append(dst, c.wire.Version)
	})
	s.Timers.Set(&c.timer, s.Env.Now+linger)
}

// reauthentication is the state of a connection that was admitted by SCRAM.
type reauthentication struct {
	// exchange is nil between exchanges.
	exchange *auth.SCRAM
}

// handleAuth takes a step of a re-authentication [MQTT-4.12.1-1]. Other packets
// go on meanwhile, under the identity that the connection has.
func (c *Conn) handleAuth(header codec.Header, body []byte) error {
	var packet codec.Auth
	if err := packet.Decode(header, body, c.wire.Version); err != nil {
		return err
	}
	if c.rare == nil || c.rare.reauthentication == nil {
		if _, ok := packet.Properties.Bytes(codec.AuthenticationMethod); ok {
			return protocolError(codec.BadAuthenticationMethod, "AUTH must have the Authentication Method of the CONNECT, which had none")
		}
		return protocolError(codec.ProtocolError, "AUTH on a connection whose CONNECT had no Authentication Method")
	}
	reply, id, err := c.reauthenticate(&packet)
	var failure *auth.Failure
	switch {
	case errors.As(err, &failure): // [MQTT-4.12.1-2]
		c.closeTelling(hangup.Authentication, codec.NotAuthorized, failure.Detail, failure.Public.Cause)
	case err != nil:
		return err
	case id == nil:
		c.reply((&codec.Auth{Reason: codec.ContinueAuthentication, Properties: auth.Properties(nil, reply)}).Append(c.replies(), codec.V5))
	case id.User != c.identity.User || c.session.Rules().Revoked(id) != "":
		c.Close(hangup.Authentication, "a connection cannot change its user, or go on with a password that has been replaced")
	default:
		c.identity, c.rare.reauthentication.exchange = id.Following(c.identity), nil
		c.reply((&codec.Auth{Reason: codec.Success, Properties: auth.Properties(nil, reply)}).Append(c.replies(), codec.V5))
	}
	return nil
}

func (c *Conn) reauthenticate(packet *codec.Auth) (reply []byte, id *auth.Identity, err error) {
	r, due := c.rare.reauthentication, codec.ContinueAuthentication
	if r.exchange == nil {
		due = codec.Reauthenticate
		if r.exchange, err = c.session.Rules().BeginSCRAM([]byte(auth.SCRAMMethod)); err != nil {
			return nil, nil, err
		}
	}
	data, err := auth.Data(packet, due)
	if err != nil {
		return nil, nil, err
	}
	return r.exchange.Step(data)
}

// tokenDeadline is when the client's token expires.
func (c *Conn) tokenDeadline() int64 {
	if c.identity == nil || c.identity.Expires == 0 {
		return shard.Never
	}
	return c.identity.Expires - c.set.Config.Clock.Skew()
}
