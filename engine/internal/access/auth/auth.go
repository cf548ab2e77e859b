// Package auth finds out who a client is: by a certificate, a password, a token,
// a SCRAM exchange or the word of an HTTP service.
//
// Rules does not change once package access has built it, so any goroutine may use it. Only
// the Hasher, the Service and the KeySource have state of their own, under their locks.
// Authenticate may block, and runs on the handshake's goroutine; a loop calls only what answers
// at once, such as Revoked.
//
// An unknown user, a wrong password and a bad token get the same answer, and no error
// holds a password or a token. Credentials that could not be checked never get that answer.
package auth

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/passwords"
	"github.com/weirmq/weir/engine/internal/access/users"
)

// Rules is who may connect and what they may do. It does not change: a reload
// makes new Rules. The zero Rules admits nobody.
type Rules struct {
	Anonymous bool
	// TransferSessions lets any user have any client id's session.
	TransferSessions bool
	// AllowDeniedWill admits a client that may not publish its will.
	AllowDeniedWill bool
	// Passwords, Tokens and ACL are nil where they are not set up.
	Passwords *passwords.File
	Tokens    *Tokens
	ACL       *acl.Rules
	// Service is nil unless an HTTP service is asked about logins.
	Service *Service
	// Counts is shared with the Rules before and after these.
	Counts *RemoteCounts
	// Hook and Checks are nil unless a program that embeds the broker has set them.
	Hook   Hook
	Checks *acl.Checks
	// Trust has, for each listener, nil or the CAs that its clients must be from.
	Trust []*Trust
	// Users says that the users and roles of Directory are in force. Directory is shared with the
	// Rules before and after these, and may be nil if there are neither users nor Rights.
	Users     bool
	Directory *users.Directory
	// Hasher is shared with the Rules before and after these.
	Hasher *Hasher
	// HashWait is how long a login waits for its turn at the Hasher, or for a key to be fetched.
	HashWait time.Duration

	// Listeners has each listener's own rules, which have this list too.
	Listeners []*Rules
	Listener
}

type method uint8

const (
	anonymous method = iota
	// claimed is a user name that nothing is set up to check.
	claimed
	byPassword
	byToken
	byCertificate
	byHook
	byService
	inProcess
)

// LocalUser is the user of the broker's own clients: bridges, and the subscriptions
// of a program that embeds it. No other client may have that name.
const LocalUser = "$local"

// Local is their identity.
var Local = &Identity{User: LocalUser, method: inProcess}

// Identity is who a client is, and what that rests on.
type Identity struct {
	// User is empty for an anonymous client.
	User string
	// Expires, unless 0, is the Unix millisecond at which the connection must end.
	Expires int64
	// Rights is nil unless they came with the credentials.
	Rights *Rights

	method method
	// proof stands for the password's hash, the token's key or the service.
	proof [sha256.Size]byte
	// chain is nil unless the client has shown a certificate.
	chain *chain
}

// Following returns the identity as it is on a connection that had another before,
// whose certificate still counts.
func (id *Identity) Following(earlier *Identity) *Identity {
	next := *id
	next.chain = earlier.chain
	return &next
}

// A Failure refuses a client. The client is told Reason and Public; only the log
// has Detail, which never holds a password or a token.
type Failure struct {
	Public codec.Error
	User   string
	Detail string
	// Rationed says that the broker has chosen not to ask whoever could have judged the credentials.
	Rationed bool
}

func (f *Failure) Error() string { return f.Detail }

// Unwrap returns what the client is told.
func (f *Failure) Unwrap() error { return &f.Public }

// badCredentials is the one answer to an unknown user, a wrong password and a bad token.
func badCredentials(user, detail string) error {
	return &Failure{Public: codec.Error{Reason: codec.BadUserNameOrPassword, Cause: "the user name or password is wrong"}, User: user, Detail: detail}
}

// unavailable is the answer to credentials that nobody could judge. It has the client try again.
func unavailable(user, detail string) *Failure {
	return &Failure{Public: codec.Error{Reason: codec.ServerUnavailable, Cause: "the credentials cannot be checked now; try again"}, User: user, Detail: detail}
}

// IsUnavailable reports whether the client is refused because its credentials could not be checked.
func (f *Failure) IsUnavailable() bool { return f.Public.Reason == codec.ServerUnavailable }

func notAuthorized(user, cause string) error {
	return &Failure{Public: codec.Error{Reason: codec.NotAuthorized, Cause: cause}, User: user, Detail: cause}
}

// checksUsers reports whether any authentication is set up.
func (r *Rules) checksUsers() bool {
	if r.Users || slices.ContainsFunc(r.Trust, func(trust *Trust) bool { return trust != nil }) {
		return true
	}
	return r.Passwords != nil || r.Tokens != nil || r.Service != nil || r.Hook != nil || slices.ContainsFunc(r.Listeners, func(l *Rules) bool { return l.Passwords != nil })
}

// OwnsSessions reports whether a session is kept from other users than its own.
// With no authentication and no ACL, a user name means nothing.
func (r *Rules) OwnsSessions() bool {
	return !r.TransferSessions && (r.ACL != nil || r.Checks != nil || r.checksUsers() || slices.ContainsFunc(r.Listeners, func(l *Rules) bool { return l.ACL != nil }))
}

// Peer is how a client is connected.
type Peer struct {
	Listener int
	Remote   net.Addr
	// Verified is its certificate chain, if its listener asks for one.
	Verified []*x509.Certificate
	// Exchange sends it an AUTH and returns its answer.
	Exchange func(challenge *codec.Auth) (*codec.Auth, error)
	// Gone, unless nil, reports whether it has closed the connection.
	Gone func() bool
}

// Authenticate identifies the sender of a CONNECT. If that took a SCRAM exchange,
// it also returns the Authentication Data for the CONNACK. It may take long, so no
// loop calls it.
func (r *Rules) Authenticate(ctx context.Context, connect *codec.Connect, peer Peer) (id *Identity, scram []byte, err error) {
	method, enhanced := connect.Properties.Bytes(codec.AuthenticationMethod)
	switch {
	case r.ByCertificate(peer.Verified) && enhanced:
		err = &codec.Error{Reason: codec.BadAuthenticationMethod, Cause: "this listener identifies clients by their certificates"}
	case r.ByCertificate(peer.Verified):
		id, err = r.certificateIdentity(peer)
		if err == nil && r.Hook != nil {
			id, err = r.askHook(ctx, connect, peer, id)
		}
	case enhanced:
		id, scram, err = r.runSCRAM(method, connect.Properties, peer)
	case r.Hook != nil:
		id, err = r.askHook(ctx, connect, peer, nil)
	case r.ServiceDecides(connect):
		id, err = r.askService(ctx, connect, peer)
	default:
		id, err = r.checkCredentials(ctx, connect, peer)
	}
	if err == nil {
		err = checkUser(id.User)
	}
	if err != nil {
		return nil, nil, err
	}
	if len(peer.Verified) > 0 && id.chain == nil {
		id = id.Following(&Identity{chain: newChain(peer.Listener, peer.Verified)})
	}
	return id, scram, nil
}

func (r *Rules) checkCredentials(ctx context.Context, connect *codec.Connect, peer Peer) (*Identity, error) {
	user := string(connect.UserName)
	if r.Tokens != nil && LooksLikeToken(connect.Password) {
		identity, err := r.Tokens.verify(ctx, user, string(connect.Password), r.HashWait)
		if err == nil || !r.HasPasswords() || user == "" {
			return identity, err
		}
		// A password may look like a token.
		identity, passwordErr := r.checkPassword(ctx, user, connect.Password, peer)
		if _, failed := errors.AsType[*Failure](passwordErr); failed {
			return nil, err
		}
		return identity, passwordErr
	}
	switch {
	case user != "" && r.HasPasswords():
		return r.checkPassword(ctx, user, connect.Password, peer)
	case user != "" && r.Tokens != nil:
		return nil, badCredentials(user, "the password is not a token")
	case !r.Anonymous:
		return nil, notAuthorized(user, "anonymous clients are not allowed")
	case user != "" && r.believesNames():
		return &Identity{User: user, method: claimed}, nil
	}
	// Where others prove their names, one that is only claimed counts for nothing.
	return &nobody, nil
}

var nobody Identity

func (r *Rules) believesNames() bool { return r.TrustNames || !r.checksUsers() }

func (r *Rules) checkPassword(ctx context.Context, user string, password []byte, peer Peer) (*Identity, error) {
	attempt := r.logins().Attempt(user, password)
	right, err := r.Hasher.verify(ctx, attempt, peer, r.HashWait)
	switch {
	case err != nil:
		return nil, err
	case right:
		return &Identity{User: user, method: byPassword, proof: attempt.Entry.Version}, nil
	case attempt.Entry == nil && r.StoredPasswords:
		return nil, badCredentials(user, "the user is unknown, or has no password")
	case attempt.Entry == nil:
		return nil, badCredentials(user, "the user is not in auth.password_file")
	}
	return nil, badCredentials(user, "the password is wrong")
}

// Revoked returns why an identity that earlier rules gave no longer holds, or "".
func (r *Rules) Revoked(id *Identity) string {
	if id.chain != nil && !r.Trust[id.chain.listener].trusts(id.chain) {
		return "the certificate has been revoked, or its CA is no longer trusted"
	}
	switch id.method {
	case anonymous, claimed:
		if !r.Anonymous || id.method == claimed && !r.believesNames() {
			return "the client must now authenticate"
		}
	case byHook, inProcess:
	case byPassword:
		if entry := r.logins().Lookup(id.User); entry == nil || entry.Version != id.proof {
			return "the user has been removed or has another password"
		}
	case byToken:
		if !r.Tokens.trusts(id.proof) {
			return "the token's key or issuer is no longer trusted"
		}
	case byService:
		if r.Service == nil || r.Service.proof != id.proof {
			return "the authentication service is no longer the one that admitted the client"
		}
		if id.User == "" && !r.Anonymous {
			return "the client must now authenticate"
		}
	case byCertificate:
		if r.CertificateUser == UserNone {
			return "a certificate no longer names the user"
		}
	}
	return ""
}
