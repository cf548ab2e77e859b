package conn

import (
	"errors"
	"sync/atomic"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/transport"
)

// AuthMethod is how a client tried to show who it is.
type AuthMethod uint8

// The methods.
const (
	Anonymous AuthMethod = iota
	ByPassword
	ByToken
	BySCRAM
	ByCertificate
	ByHook
	ByService
)

// AuthResult is how an attempt to authenticate ended.
type AuthResult uint8

// The results. An attempt is abandoned if the connection ends before the verdict,
// busy if its turn for a hash or a fetch of keys does not come in time, and unavailable
// if a service, an issuer of keys or a hook gives no verdict.
const (
	AuthOK AuthResult = iota
	AuthFailed
	AuthAbandoned
	AuthBusy
	AuthUnavailable
)

var (
	authMethods = [...]string{Anonymous: "anonymous", ByPassword: "password", ByToken: "token", BySCRAM: "scram", ByCertificate: "certificate", ByHook: "hook", ByService: "http"}
	authResults = [...]string{AuthOK: "ok", AuthFailed: "failed", AuthAbandoned: "abandoned", AuthBusy: "busy", AuthUnavailable: "unavailable"}
)

// AuthCounts counts the attempts to authenticate at CONNECT.
type AuthCounts [len(authMethods)][len(authResults)]atomic.Uint64

// Each visits the count of every method and result.
func (c *AuthCounts) Each(visit func(method, result string, count uint64)) {
	for i, method := range authMethods {
		for j, result := range authResults {
			visit(method, result, c[i][j].Load())
		}
	}
}

// authMethod returns what a CONNECT offers as proof, of what the rules can check.
func authMethod(rules *auth.Rules, connect *codec.Connect, peer *transport.Peer) AuthMethod {
	_, enhanced := connect.Properties.Bytes(codec.AuthenticationMethod)
	switch {
	case rules.Hook != nil && !enhanced:
		return ByHook
	case rules.ByCertificate(peer.Verified):
		return ByCertificate
	case enhanced:
		return BySCRAM
	case rules.ServiceDecides(connect):
		return ByService
	case rules.Tokens != nil && auth.LooksLikeToken(connect.Password):
		return ByToken
	case len(connect.UserName) > 0 && (rules.HasPasswords() || rules.Tokens != nil):
		return ByPassword
	}
	return Anonymous
}

func authResult(err error) AuthResult {
	var refusal *codec.Error
	var failure *auth.Failure
	switch {
	case err == nil:
		return AuthOK
	case errors.Is(err, auth.ErrBusy), errors.As(err, &failure) && failure.Rationed:
		return AuthBusy
	case errors.As(err, &refusal) && refusal.Reason == codec.ServerUnavailable:
		return AuthUnavailable
	case refusal != nil:
		return AuthFailed
	}
	return AuthAbandoned
}
