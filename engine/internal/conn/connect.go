package conn

import (
	"fmt"
	"math"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard/admission"
)

// Open starts a connection. It is called on the loop of hello.Shard.
func (srv *Server) Open(link Link, hello *Hello) *Conn {
	s := srv.sets[hello.Shard]
	s.Tick()
	defer s.Loop.Wake()
	conn := &Conn{
		set: s, announced: s.Config, identity: hello.identity, link: link, opened: s.Env.Now, lastHeard: s.Env.Now,
		keepAlive: hello.keepAlive, problemInfo: hello.problemInfo, bridge: hello.bridge, listener: hello.Listener,
		wire: message.Wire{Version: hello.version, MaxPacket: hello.maxPacket},
	}
	if hello.topicAliases > 0 {
		conn.wire.Aliases = message.NewAliases(hello.topicAliases, func(bytes int) bool { return s.OfferAlias(conn.session, bytes) })
	}
	conn.wire.Aliases = conn.wire.Aliases.Mounted(s.Config.Auth.On(int(hello.Listener)).MountPoint())
	conn.timer.Owner = conn
	conn.setRemote(hello.remote)
	s.Counts.Connections++
	s.Counts.Sockets++
	s.Counts.Listener(conn.listener).Connections++
	var holder string
	if old := s.ByID(hello.ClientID); old != nil {
		holder = old.User
	}
	policy, cause, detail := s.judge(hello, holder)
	if detail == "" {
		cause, detail = s.clusterRefusal(hello)
	}
	if detail == "" && s.wouldSwampLog(&hello.Attachment) {
		cause, detail = hangup.MaxInputMemory, "the log is too far behind to take a will, a persistent session or an event"
	}
	if detail == "" && conn.isWatched() && srv.Watcher.IsBehind() {
		cause, detail = hangup.HooksBehind, "the program's connect and disconnect hooks are too far behind"
	}
	if detail == "" {
		cause, detail = admission.Admit(s.Shard, &hello.Attachment)
	}
	if detail != "" {
		conn.refuse(hello, cause, detail)
		return conn
	}
	s.Counts.Accepted++
	s.Counts.Listener(conn.listener).Accepted++
	if hello.scram != nil {
		conn.needRare().reauthentication = new(reauthentication)
	}

	if previous := s.of(s.ByID(hello.ClientID)); previous != nil {
		won := previous.session.User != hello.User && previous.session.Rules() != nil && previous.session.Rules().OwnsSessions()
		previous.takeOver() // [MQTT-3.1.4-3]
		if !won && previous.rare != nil && previous.rare.rates != nil {
			conn.needRare().rates = previous.rare.rates // or reconnecting would get round the rates
		}
	}
	attached := s.Attach(&hello.Attachment, policy)
	sess := attached.Session
	s.add(sess, conn)
	if sess.WantsOrigin {
		conn.wire = message.LocalWire(message.WithPublisher)
	}
	if s.Traces != nil {
		s.TraceNote(sess.ID, "connected", fmt.Sprintf("from %v with MQTT %v, session present: %t", conn.remote(), hello.version, attached.Present))
	}
	conn.hold(attached.Ticket)
	conn.announceStart()
	conn.holdMessages()
	conn.connack(hello, attached.Present)
	for _, id := range attached.Released {
		conn.ack(codec.PUBREL, id, codec.Success, "")
	}
	conn.schedule()
	return conn
}

// connackRoom is the most that a CONNACK needs, with only the properties that the
// client must be told.
func (h *Hello) connackRoom() int {
	var properties codec.Properties
	if h.Assigned {
		properties = properties.AppendBytes(codec.AssignedClientIdentifier, []byte(h.ClientID))
	}
	if h.Expiry != 0 {
		properties = properties.AppendUint(codec.SessionExpiryInterval, h.Expiry)
	}
	if h.imposed {
		properties = properties.AppendUint(codec.ServerKeepAlive, uint32(h.keepAlive))
	}
	if h.scram != nil {
		properties = auth.Properties(properties, h.scram)
	}
	return len((&codec.Connack{Properties: properties}).Append(nil, h.version))
}

// connack accepts the connection. It states the broker's limits if they fit.
func (c *Conn) connack(hello *Hello, present bool) {
	config := c.set.Config
	properties := c.set.properties[:0]
	if hello.Assigned {
		properties = properties.AppendBytes(codec.AssignedClientIdentifier, []byte(hello.ClientID)) // [MQTT-3.2.2-16]
	}
	if c.session.Expiry != hello.Expiry {
		properties = properties.AppendUint(codec.SessionExpiryInterval, c.session.Expiry)
	}
	if hello.imposed {
		properties = properties.AppendUint(codec.ServerKeepAlive, uint32(hello.keepAlive))
	}
	if hello.scram != nil {
		properties = auth.Properties(properties, hello.scram) // [MQTT-4.12.0-5]
	}
	needed := len(properties)
	if config.ReceiveMaximum < math.MaxUint16 {
		properties = properties.AppendUint(codec.ReceiveMaximum, uint32(config.ReceiveMaximum))
	}
	if config.MaxPacket < codec.MaxPacketSize {
		properties = properties.AppendUint(codec.MaximumPacketSize, uint32(config.MaxPacket))
	}
	if config.TopicAliases > 0 {
		properties = properties.AppendUint(codec.TopicAliasMaximum, uint32(config.TopicAliases))
	}
	c.set.properties = properties
	for _, properties := range []codec.Properties{properties, properties[:needed]} {
		connack := codec.Connack{SessionPresent: present, Properties: properties}
		if c.reply(connack.Append(c.replies(), c.wire.Version)) {
			return
		}
	}
}
