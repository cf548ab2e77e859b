package conn

import (
	"cmp"
	"math"
	"net"
	"slices"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// A listener can have rules of its own: for its clients' ids, their rights, and a mount
// point. A session keeps those of the listener that it was last connected to.

// revoked returns why the rules in force end the connection, or "".
func (c *Conn) revoked() string {
	switch rules := c.session.Rules(); {
	case rules == nil:
		return ""
	case rules.MountPoint() != c.wire.Aliases.Mount():
		return "the listener has another mount point"
	default:
		return cmp.Or(rules.Revoked(c.identity), rules.Bars(c.identity, c.session.ID))
	}
}

// greetUnder is Greet for a listener with these rules. It may change the CONNECT's will.
func (srv *Server) greetUnder(rules *auth.Rules, connect *codec.Connect, remote net.Addr) (*Hello, error) {
	if will := &connect.Will; connect.HasWill {
		var err error
		if will.Topic, err = mountTopic(rules.MountPoint(), will.Topic); err != nil {
			return nil, err
		}
		id := string(connect.ClientID)
		if rules.AllowDeniedWill && srv.Settings.Load().CheckTopic(will.Topic) == refusal.ReservedTopic && !refusal.IsBridgeState(id, will.Topic, will.Payload, will.Properties) {
			srv.Logger.IgnoredWill(id, will.Topic, refusal.ReservedTopic.Detail)
			connect.HasWill = false
		}
	}
	return srv.Greet(connect, remote)
}

// assignID gives an identified client the id that its listener's rules call for.
func (srv *Server) assignID(hello *Hello, rules *auth.Rules) error {
	id, err := rules.ClientID(hello.ClientID, hello.Assigned, hello.User)
	if err != nil || id == hello.ClientID {
		return err
	}
	if will := hello.Will; will != nil && refusal.IsBridgeState(hello.ClientID, will.Topic, will.Payload, will.Properties) {
		srv.Logger.IgnoredWill(id, will.Topic, refusal.ReservedTopic.Detail) // it names the id that has been replaced
		hello.Will = nil
	}
	hello.ClientID, hello.Shard = id, srv.Home(id)
	return hello.check()
}

// mountTopic returns the whole name of a topic that a client has given.
func mountTopic(mount string, topic []byte) ([]byte, error) {
	switch {
	case mount == "":
		return topic, nil
	case len(mount)+len(topic) > math.MaxUint16:
		return nil, protocolError(codec.TopicNameInvalid, "the topic is too long to go behind listener.mount_point")
	}
	return slices.Concat([]byte(mount), topic), nil
}

// mountFilter returns the whole filter for a valid one of the client's, and whether
// that is valid too. A group's name stays in front.
func (c *Conn) mountFilter(filter []byte) ([]byte, bool) {
	mount := c.wire.Aliases.Mount()
	if mount == "" {
		return filter, true
	}
	_, rest := codec.SplitShared(filter)
	whole := slices.Concat(filter[:len(filter)-len(rest)], []byte(mount), rest)
	return whole, codec.CheckFilter(whole) == nil
}
