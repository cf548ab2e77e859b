package auth

// What a client may do comes from the first of these that knows it, and from nothing else: its user's
// roles in the store, the Rights that came with its credentials, or the ACL file. Users are told apart
// by name alone, however they have logged in.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/passwords"
	"github.com/weirmq/weir/engine/internal/access/users"
)

// stored returns the users and roles as they are now, or nil without auth.users. r may be nil.
func (r *Rules) stored() *users.Snapshot {
	if !r.HasUsers() {
		return nil
	}
	return r.Directory.Now()
}

// HasUsers reports whether auth.users is set. r may be nil.
func (r *Rules) HasUsers() bool { return r != nil && r.Users }

// IsStored reports whether a user's rights are those of its roles in the store. r may be nil.
func (r *Rules) IsStored(user string) bool { return r.stored().User(user) != nil }

// UsersVersion changes whenever the stored users or roles have.
func (r *Rules) UsersVersion() uint32 {
	if !r.HasUsers() {
		return 0
	}
	return r.stored().Version
}

// logins returns what passwords are checked against.
func (r *Rules) logins() passwords.Sources {
	if !r.StoredPasswords {
		return passwords.Sources{File: r.Passwords}
	}
	return passwords.Sources{File: r.Passwords, Store: r.Directory.Now()}
}

// HasPasswords reports whether there is a password file, or the store, to check a password against.
func (r *Rules) HasPasswords() bool { return r.Passwords != nil || r.StoredPasswords }

// PolicyFor returns what a client without Rights may do now. Any goroutine may call it. r may be nil.
func (r *Rules) PolicyFor(user, clientID string) *acl.Policy {
	return r.PolicyWith(nil, user, clientID)
}

// PolicyWith is PolicyFor for a client that may have Rights.
func (r *Rules) PolicyWith(rights *Rights, user, clientID string) *acl.Policy {
	if r == nil || user == LocalUser {
		return nil
	}
	var policy *acl.Policy
	stored := r.stored()
	switch u := stored.User(user); {
	case u != nil && u.Allows(user, clientID):
		policy = stored.SetFor(u).For(user, clientID)
	case u != nil, rights == nil && r.leftWithoutRules(stored, user):
		policy = r.Directory.SetOf(nil).For(user, clientID)
	case rights != nil:
		policy = r.Directory.SetOf(append(stored.RulesOf(rights.Roles), rights.Rules...)).For(user, clientID)
	default:
		policy = r.ACL.For(user, clientID)
	}
	return r.Checks.Over(r.Mount.Over(policy), user, clientID)
}

// leftWithoutRules reports a deleted user to whom no file applies. Where there is no ACL all is
// allowed, which its sessions, its retained values and its certificate must not gain by the deletion.
func (r *Rules) leftWithoutRules(stored *users.Snapshot, user string) bool {
	if r.ACL != nil || !stored.WasDeleted(user) {
		return false
	}
	// A session that a start has restored may have the general rules, whichever listener it came by.
	return r.Passwords.Lookup(user) == nil && (r.Name != "" || !r.InSomeFile(user))
}

// InSomeFile reports whether the password file of any listener has a user.
func (r *Rules) InSomeFile(user string) bool {
	return slices.ContainsFunc(r.Listeners, func(l *Rules) bool { return l.Passwords.Lookup(user) != nil })
}

// Bars returns why the store keeps a client out that has proved who it is, or "".
func (r *Rules) Bars(id *Identity, clientID string) string {
	stored := r.stored()
	switch u := stored.User(id.User); {
	case u == nil && id.Rights == nil && r.leftWithoutRules(stored, id.User):
		return "the user has been deleted"
	case u == nil && r.lacksRules(id):
		return "the user is not stored, its credentials give no roles or rules, and there is no auth.acl_file"
	case u == nil:
	case u.Disabled:
		return "the user is disabled"
	case !u.Allows(id.User, clientID):
		return "the user is bound to other client ids"
	}
	return ""
}

// lacksRules reports, of a user who is not stored, that only a token, a service or a certificate names it
// and that nothing would restrict it. Where there are roles, having none must not allow more than having
// one. Such a client is kept out, and a session that it has from before goes on queueing.
func (r *Rules) lacksRules(id *Identity) bool {
	if !r.Users || r.ACL != nil || r.Unrestricted || r.Checks != nil || r.Hook != nil || id.Rights != nil || id.User == "" {
		return false
	}
	return (id.method == byToken || id.method == byService || id.method == byCertificate) && r.Passwords.Lookup(id.User) == nil
}

// Wins reports whether a user has a better claim to a client id than the one who has its session.
func (r *Rules) Wins(user, holder, clientID string) bool {
	stored := r.stored()
	return holder != LocalUser && stored.Claim(user, clientID) > stored.Claim(holder, clientID)
}
