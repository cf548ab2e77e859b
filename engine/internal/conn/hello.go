package conn

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// Hello is a CONNECT that has been admitted.
type Hello struct {
	// Shard is the session's home.
	Shard int
	shard.Attachment

	remote      netip.AddrPort
	identity    *auth.Identity
	scram       []byte
	version     codec.Version
	bridge      bool
	problemInfo bool
	// storedNames says that the client resumes a session which the log held under a
	// client id or a user name with a disallowed character.
	storedNames bool
	// keepAlive is the one in force, and imposed says that the client's was not.
	keepAlive    uint16
	imposed      bool
	maxPacket    int
	topicAliases int
	// refusal is empty unless the client may not have the session that another node has.
	refusal    string
	refusedFor hangup.Cause
}

func protocolError(reason codec.Reason, cause string) error {
	return &codec.Error{Reason: reason, Cause: cause}
}

// Greet checks a CONNECT and copies what its shard needs. Its error is a
// *codec.Error. It runs on the handshake's goroutine.
func (srv *Server) Greet(connect *codec.Connect, remote net.Addr) (*Hello, error) {
	srv.connects.Add(1)
	config := srv.Settings.Load()
	number := func(id codec.PropertyID, absent uint32) uint32 {
		if value, ok := connect.Properties.Uint(id); ok {
			return value
		}
		return absent
	}
	hello := &Hello{
		Attachment: shard.Attachment{
			ClientID: string(connect.ClientID), User: string(connect.UserName), CleanStart: connect.CleanStart,
			Expiry: number(codec.SessionExpiryInterval, 0),
		},
		version: connect.Version, bridge: connect.Bridge, keepAlive: connect.KeepAlive,
		problemInfo:  number(codec.RequestProblemInformation, 1) == 1,
		maxPacket:    int(min(number(codec.MaximumPacketSize, math.MaxUint32), codec.MaxPacketSize)),
		topicAliases: min(int(number(codec.TopicAliasMaximum, 0)), config.TopicAliases),
	}
	if tcp, ok := remote.(*net.TCPAddr); ok {
		hello.remote = netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), uint16(tcp.Port))
	}
	v5 := connect.Version == codec.V5
	if v5 {
		hello.ReceiveMaximum = int(number(codec.ReceiveMaximum, math.MaxUint16))
	} else if !connect.CleanStart {
		hello.Expiry = math.MaxUint32
	}
	if hello.ClientID == "" {
		if connect.Version == codec.V31 || !v5 && !connect.CleanStart {
			return nil, protocolError(codec.ClientIdentifierNotValid, "an empty client id needs MQTT 5, or a clean session in MQTT 3.1.1")
		}
		hello.ClientID, hello.Assigned = "weir"+rand.Text()[:19], true
	}
	if most := config.MaxKeepAlive; most != 0 && (hello.keepAlive == 0 || hello.keepAlive > most) {
		if !v5 { // which has no way to be told
			return nil, protocolError(codec.ClientIdentifierNotValid, fmt.Sprintf("a keep-alive of %d s is beyond limits.max_keep_alive, %d s", hello.keepAlive, most))
		}
		hello.keepAlive, hello.imposed = most, true
	}
	hello.storedNames = !hello.CleanStart && srv.StoredDisallowed.Sessions[hello.ClientID]
	if err := hello.check(); err != nil {
		return nil, err
	}
	if connect.HasWill {
		if refused := refusal.CheckCharacters(connect.Will.Topic, connect.Will.Properties); refused != nil {
			return nil, protocolError(refused.Code, "the will is refused: "+refused.Detail)
		}
		if refused := config.CheckTopic(connect.Will.Topic); refused != nil && !refusal.IsBridgeState(hello.ClientID, connect.Will.Topic, connect.Will.Payload, connect.Will.Properties) {
			return nil, protocolError(refused.Code, "the will is refused: "+refused.Detail)
		}
		hello.Will = copyWill(&connect.Will)
	}
	hello.Shard = srv.Home(hello.ClientID)
	return hello, nil
}

// check refuses a client for its names or its packet size. It comes before the shard:
// a refused CONNECT takes nothing over and has no will.
func (h *Hello) check() error {
	if err := refusal.CheckNames(h.ClientID, h.User); err != nil && !h.storedNames {
		return err
	}
	if strings.HasPrefix(h.ClientID, tuning.WebhookPrefix) {
		return protocolError(codec.ClientIdentifierNotValid, "client ids that begin with "+tuning.WebhookPrefix+" are the broker's own")
	}
	return h.checkRoom()
}

// checkRoom refuses a client that could not be told that it has been accepted.
func (h *Hello) checkRoom() error {
	if h.maxPacket < codec.MaxPacketSize && h.maxPacket < h.connackRoom() {
		return protocolError(codec.ImplementationSpecificError, fmt.Sprintf("a Maximum Packet Size of %d is too small for the CONNACK", h.maxPacket))
	}
	return nil
}

func copyWill(w *codec.Will) *record.Will {
	will := &record.Will{Topic: bytes.Clone(w.Topic), Payload: bytes.Clone(w.Payload), QoS: w.QoS, Retain: w.Retain}
	for property := range w.Properties.All() {
		switch property.ID {
		case codec.WillDelayInterval:
			will.Delay = property.Uint
		case codec.MessageExpiryInterval:
			will.Expiry, will.HasExpiry = property.Uint, true
		default:
			will.Properties = append(will.Properties, property.Raw...)
		}
	}
	return will
}
