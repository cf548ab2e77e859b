package auth

import (
	"github.com/xdg-go/scram"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/passwords"
)

// SCRAMMethod is the one Authentication Method on offer.
const SCRAMMethod = "SCRAM-SHA-256"

// SCRAM is the server's side of one exchange. Its steps are a few HMACs, since
// the slow hashing is the client's, so a loop may take them.
type SCRAM struct {
	conversation *scram.ServerConversation
	entry        *passwords.Entry
}

// BeginSCRAM starts an exchange, or returns a *codec.Error if the method is not
// on offer [MQTT-4.12.0-1].
func (r *Rules) BeginSCRAM(method []byte) (*SCRAM, error) {
	logins := r.logins()
	if !logins.HasSCRAM() {
		return nil, &codec.Error{Reason: codec.BadAuthenticationMethod, Cause: "this broker offers no authentication method"}
	}
	if string(method) != SCRAMMethod {
		return nil, &codec.Error{Reason: codec.BadAuthenticationMethod, Cause: "the only authentication method on offer is " + SCRAMMethod}
	}
	s := new(SCRAM)
	server, err := scram.SHA256.NewServer(func(user string) (scram.StoredCredentials, error) {
		if entry := logins.Lookup(user); entry != nil && entry.SCRAM != nil {
			s.entry = entry
			return *entry.SCRAM, nil
		}
		return logins.DecoySCRAM(user), nil
	})
	if err != nil {
		return nil, err
	}
	s.conversation = server.NewConversation()
	return s, nil
}

// Step takes the client's Authentication Data and returns the server's. The
// identity is nil until the exchange has succeeded. An error is a *Failure.
func (s *SCRAM) Step(data []byte) (reply []byte, id *Identity, err error) {
	text, err := s.conversation.Step(string(data))
	user := s.conversation.Username()
	switch {
	case err == nil && !s.conversation.Done():
		return []byte(text), nil, nil
	case user == "": // the library's error would quote what the client sent
		return nil, nil, badCredentials(user, "the SCRAM message is malformed")
	case s.entry == nil:
		return nil, nil, badCredentials(user, "the user has no SCRAM-SHA-256 hash")
	case err != nil || !s.conversation.Valid():
		return nil, nil, badCredentials(user, "the SCRAM proof is wrong")
	case s.conversation.AuthzID() != "" && s.conversation.AuthzID() != user:
		return nil, nil, notAuthorized(user, "a user cannot act as another")
	}
	return []byte(text), &Identity{User: user, method: byPassword, proof: s.entry.Version}, nil
}

// Properties returns those of the AUTH or CONNACK that carries a reply.
func Properties(dst codec.Properties, reply []byte) codec.Properties {
	return dst.AppendBytes(codec.AuthenticationMethod, []byte(SCRAMMethod)).AppendBytes(codec.AuthenticationData, reply)
}

// Data returns the Authentication Data of a client's AUTH, or a *codec.Error if the
// packet has another reason code or method than it must [MQTT-4.12.0-5].
func Data(packet *codec.Auth, reason codec.Reason) ([]byte, error) {
	if method, _ := packet.Properties.Bytes(codec.AuthenticationMethod); string(method) != SCRAMMethod {
		return nil, &codec.Error{Reason: codec.BadAuthenticationMethod, Cause: "AUTH must have the Authentication Method of the CONNECT"}
	}
	if packet.Reason != reason {
		return nil, &codec.Error{Reason: codec.ProtocolError, Cause: "AUTH is out of turn"}
	}
	data, _ := packet.Properties.Bytes(codec.AuthenticationData)
	if len(data) > maxSCRAMMessage {
		return nil, badCredentials("", "the SCRAM message is too long")
	}
	return data, nil
}

// maxSCRAMMessage keeps a reply, which repeats the client's nonce, within a property.
const maxSCRAMMessage = 8 << 10

// runSCRAM runs the exchange that a CONNECT with these properties asks for.
func (r *Rules) runSCRAM(method []byte, first codec.Properties, peer Peer) (*Identity, []byte, error) {
	s, err := r.BeginSCRAM(method)
	for packet := (&codec.Auth{Reason: codec.ContinueAuthentication, Properties: first}); err == nil; {
		var data []byte
		var id *Identity
		data, err = Data(packet, codec.ContinueAuthentication)
		if err != nil {
			break
		}
		data, id, err = s.Step(data)
		if id != nil || err != nil {
			return id, data, err
		}
		packet, err = peer.Exchange(&codec.Auth{Reason: codec.ContinueAuthentication, Properties: Properties(nil, data)})
	}
	return nil, nil, err
}
