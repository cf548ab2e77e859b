package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/acl"
)

// Listener is the part of the Rules that only a listener's own have.
type Listener struct {
	// Name is the address as the settings have it.
	Name string
	// Address is empty unless the listener has an ACL or a mount point of its own. Its
	// sessions are then stored with it, to have the same rights after a restart.
	Address string
	// StoredPasswords says that the stored users log in here with their passwords.
	StoredPasswords bool
	// Unrestricted says that the listener's settings ask for no ACL.
	Unrestricted bool
	// TrustNames believes a user name that there is no password to check against.
	TrustNames bool
	// CertificateUser is empty, or one of CertificateUsers.
	CertificateUser string

	RequireClientID, UserAsClientID bool
	ClientIDPrefix, AssignedPrefix  string
	// Mount is nil if there is no mount point.
	Mount *acl.Mount
}

// On returns the rules of a listener, or the general ones if it has none. r may be nil.
func (r *Rules) On(listener int) *Rules {
	if r == nil || listener < 0 || listener >= len(r.Listeners) {
		return r
	}
	return r.Listeners[listener]
}

// MountPoint returns what goes before the topics of a client. r may be nil.
func (r *Rules) MountPoint() string {
	if r == nil {
		return ""
	}
	return r.Mount.Prefix()
}

// ClientID returns the id of a user's session, given the one in its CONNECT, or the
// one that the broker has made up if it is assigned. An error is a *codec.Error.
func (r *Rules) ClientID(id string, assigned bool, user string) (string, error) {
	if assigned && r.AssignedPrefix != "" {
		id = r.AssignedPrefix + strings.TrimPrefix(id, "weir")
	}
	switch {
	case assigned && r.RequireClientID:
		return "", &codec.Error{Reason: codec.ClientIdentifierNotValid, Cause: "listener.require_client_id refuses an empty client id"}
	case !strings.HasPrefix(id, r.ClientIDPrefix):
		return "", &codec.Error{Reason: codec.NotAuthorized, Cause: "the client id does not begin with listener.client_id_prefix"}
	case !r.UserAsClientID:
		return id, nil
	case user == "":
		return "", &codec.Error{Reason: codec.NotAuthorized, Cause: "listener.user_as_client_id needs a user"}
	}
	return user, nil
}

// ListenerAddress returns the address of the listener whose rules these are, or "" for the
// general ones. r may be nil.
func (r *Rules) ListenerAddress() string {
	if r == nil {
		return ""
	}
	return r.Address
}

// ListenerName returns Name, or "" for the general rules. r may be nil.
func (r *Rules) ListenerName() string {
	if r == nil {
		return ""
	}
	return r.Name
}

// ListenerAt undoes ListenerAddress. It returns -1 where the general rules apply, as they
// do if the listener is gone. r may be nil.
func (r *Rules) ListenerAt(address string) int {
	if address == "" || r == nil {
		return -1
	}
	return slices.IndexFunc(r.Listeners, func(l *Rules) bool { return l.Address == address })
}

// checkUser refuses a name that no client may have, whatever vouches for it.
func checkUser(user string) error {
	switch {
	case user == LocalUser:
		return notAuthorized(user, "the user name "+LocalUser+" is the broker's own")
	case len(user) > maxUser || strings.Contains(user, "\x00"):
		return notAuthorized(user, fmt.Sprintf("a user name may have %d bytes, and none of them zero", maxUser))
	}
	return nil
}
