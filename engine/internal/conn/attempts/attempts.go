// Package attempts counts the attempts to authenticate at CONNECT, by method and result. Counts are safe
// for concurrent use.
package attempts

import (
	"errors"
	"sync/atomic"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/transport"
)

// Method is how a client tried to show who it is.
type Method uint8

// The methods.
const (
	Anonymous Method = iota
	ByPassword
	ByToken
	BySCRAM
	ByCertificate
	ByHook
	ByService
)

// Result is how an attempt to authenticate ended.
type Result uint8

// The results. An attempt is abandoned if the connection ends before the verdict,
// busy if its turn for a hash or a fetch of keys does not come in time, and unavailable
// if a service, an issuer of keys or a hook gives no verdict.
const (
	OK Result = iota
	Failed
	Abandoned
	Busy
	Unavailable
)

var (
	methods = [...]string{Anonymous: "anonymous", ByPassword: "password", ByToken: "token", BySCRAM: "scram", ByCertificate: "certificate", ByHook: "hook", ByService: "http"}
	results = [...]string{OK: "ok", Failed: "failed", Abandoned: "abandoned", Busy: "busy", Unavailable: "unavailable"}
)

// Counts counts the attempts to authenticate at CONNECT.
type Counts [len(methods)][len(results)]atomic.Uint64

// Add counts an attempt that has ended with err, which is nil for a success.
func (c *Counts) Add(method Method, err error) { c[method][resultOf(err)].Add(1) }

// Each visits the count of every method and result.
func (c *Counts) Each(visit func(method, result string, count uint64)) {
	for i, method := range methods {
		for j, result := range results {
			visit(method, result, c[i][j].Load())
		}
	}
}

// MethodOf returns what a CONNECT offers as proof, of what the rules can check.
func MethodOf(rules *auth.Rules, connect *codec.Connect, peer *transport.Peer) Method {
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

func resultOf(err error) Result {
	var refusal *codec.Error
	var failure *auth.Failure
	switch {
	case err == nil:
		return OK
	case errors.Is(err, auth.ErrBusy), errors.As(err, &failure) && failure.Rationed:
		return Busy
	case errors.As(err, &refusal) && refusal.Reason == codec.ServerUnavailable:
		return Unavailable
	case refusal != nil:
		return Failed
	}
	return Abandoned
}
