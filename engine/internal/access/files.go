package access

// A listener's rules are a copy of the general ones with its own files and options put in.
// So the general ones must be complete first, which gives loading its three steps:
//
//  1. ReadGeneral reads the password file, the ACL and the keys of tokens.
//  2. ReadCertificates (tls.go) adds the CAs that each listener trusts, and PrepareRemotes
//     (remotes.go) what is asked over HTTP. Work on stored sessions leaves both out, and so
//     needs no private key.
//  3. ReadListeners makes the copies, and reads the files that only listeners name.

import (
	"cmp"
	"crypto/tls"
	"net"
	"strconv"
	"time"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/passwords"
	"github.com/weirmq/weir/engine/internal/access/users"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/base/textfile"
)

// defaultHashWait stands in for half of Options.ConnectTimeout where that is off.
const defaultHashWait = 5 * time.Second

// Files is what the files of some Options held when they were read.
type Files struct {
	Rules *auth.Rules
	// TLS has each listener's configuration, or nil for one without TLS.
	TLS []*tls.Config
	// AdminTLS is nil without Options.AdminTLS.
	AdminTLS *tls.Config
	// Warnings has what is allowed in the files and yet may not do what was meant.
	Warnings []string

	options *Options
}

// NewFiles returns Files of which none has been read. The options must have passed their
// checks. previous is the Files in force, or nil at a start: the new rules share its
// hasher, so that a reload does not double the hashes that run at once, and its stored users.
func NewFiles(o *Options, previous *Files) *Files {
	rules := &auth.Rules{
		Anonymous: o.AllowsAnonymous(), TransferSessions: o.AllowSessionTransfer, AllowDeniedWill: o.AllowDeniedWill,
		Users: o.Users, Hook: o.Hook, Checks: o.Checks, HashWait: cmp.Or(o.ConnectTimeout/2, defaultHashWait),
	}
	if previous == nil {
		rules.Directory = users.NewDirectory()
		rules.Hasher = auth.NewHasher(cmp.Or(o.MaxHashes, max(1, o.Shards/2)))
	} else {
		rules.Directory = previous.Rules.Directory
		rules.Hasher = previous.Rules.Hasher
	}
	return &Files{Rules: rules, options: o}
}

// ForNextBroker returns the same Files for a broker that follows one which has stopped. They have no stored
// users, since those are its own store's.
func (f *Files) ForNextBroker() *Files {
	next, general := *f, *f.Rules
	general.Directory, general.Listeners = users.NewDirectory(), make([]*auth.Rules, len(f.Rules.Listeners))
	for i, old := range f.Rules.Listeners {
		rules := *old
		rules.Directory, rules.Listeners = general.Directory, general.Listeners
		general.Listeners[i] = &rules
	}
	next.Rules = &general
	return &next
}

// ReadGeneral reads the files that apply to every listener without its own.
func (f *Files) ReadGeneral() *setting.Error {
	o := f.options
	var passwordErr, aclErr, tokenErr error
	if o.PasswordFile != "" {
		f.Rules.Passwords, passwordErr = passwords.Load(o.PasswordFile)
	}
	if o.ACLFile != "" {
		f.Rules.ACL, aclErr = f.readACL(o.ACLFile)
	}
	if o.JWT.KeyFile != "" {
		f.Rules.Tokens, tokenErr = auth.LoadTokens(o.JWT)
		f.Warnings = append(f.Warnings, f.Rules.Tokens.Warnings()...)
	}
	return cmp.Or(setting.Wrap("auth.password_file", passwordErr), setting.Wrap("auth.acl_file", aclErr), setting.Wrap("auth.jwt.key_file", tokenErr))
}

func (f *Files) readACL(path string) (*acl.Rules, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	rules, err := acl.Parse(path, content)
	if err != nil {
		return nil, err
	}
	f.Warnings = append(f.Warnings, rules.Warnings...)
	switch wildcards := f.options.ACLUserWildcards; {
	case wildcards == nil:
		return rules, cmp.Or(rules.Starred("could be one name, as in Mosquitto, or all that fit it; " +
			"set auth.acl_user_wildcards to true for * to stand for any text, or to false for the one name")...)
	case *wildcards:
		rules.MatchStars()
	}
	return rules, nil
}

// ReadListeners derives each listener's rules from the general ones. A file that several
// listeners name is read once. Passwords that are known to be right in previous, which
// may be nil, need not be hashed again.
func (f *Files) ReadListeners(previous *Files) *setting.Error {
	o := f.options
	logins := map[string]*passwords.File{"": nil, o.PasswordFile: f.Rules.Passwords}
	rights := map[string]*acl.Rules{"": nil, o.ACLFile: f.Rules.ACL}
	f.Rules.Listeners = make([]*auth.Rules, len(o.Listeners))
	for i, l := range o.Listeners {
		var err error
		passwordFile, aclFile := inherit(l.PasswordFile, o.PasswordFile), inherit(l.ACLFile, o.ACLFile)
		if _, read := logins[passwordFile]; !read {
			logins[passwordFile], err = passwords.Load(passwordFile)
			if err != nil {
				return setting.Wrap(l.KeyPrefix+"password_file", err)
			}
		}
		if _, read := rights[aclFile]; !read {
			rights[aclFile], err = f.readACL(aclFile)
			if err != nil {
				return setting.Wrap(l.KeyPrefix+"acl_file", err)
			}
		}
		f.Rules.Listeners[i] = f.rulesOf(l, logins[passwordFile], rights[aclFile])
	}
	f.warnOfSlashes()
	for i, rules := range f.Rules.Listeners {
		if previous != nil && rules.Passwords != nil {
			rules.Passwords.Inherit(previous.Rules.On(i).Passwords)
		}
	}
	return nil
}

func (f *Files) rulesOf(l Listener, logins *passwords.File, rights *acl.Rules) *auth.Rules {
	rules := *f.Rules
	rules.Anonymous, rules.Passwords, rules.ACL = f.options.allowsAnonymousOn(l), logins, rights
	if l.hasOwnPasswords() { // its users are those of its file, not all that the issuer of tokens or the service knows
		rules.Tokens, rules.Service = nil, nil
	}
	rules.Listener = auth.Listener{
		Name: l.Address, TrustNames: l.TrustUserNames, CertificateUser: l.CertificateUser, Mount: acl.NewMount(l.MountPoint),
		RequireClientID: l.RequireClientID, UserAsClientID: l.UserAsClientID, ClientIDPrefix: l.ClientIDPrefix, AssignedPrefix: l.AssignedIDPrefix,
	}
	rules.StoredPasswords, rules.Unrestricted = f.options.takesStoredPasswords(l), l.ACLFile == Cleared
	if l.ACLFile != "" || l.MountPoint != "" {
		rules.Address = l.Address
	}
	return &rules
}

// ReadOffline reads the rules by which stored sessions are judged while no broker runs. They
// have no hooks and no certificates. byPort has those of the listeners on each TCP port.
func ReadOffline(o *Options) (general *auth.Rules, byPort map[uint16][]*auth.Rules, _ *setting.Error) {
	f := &Files{Rules: new(auth.Rules), options: o}
	if err := f.ReadGeneral(); err != nil {
		return nil, nil, err
	}
	if err := f.ReadListeners(nil); err != nil {
		return nil, nil, err
	}
	byPort = make(map[uint16][]*auth.Rules)
	for i, l := range o.Listeners {
		_, text, _ := net.SplitHostPort(l.Place) // a unix socket has no port
		if port, err := strconv.ParseUint(text, 10, 16); err == nil {
			byPort[uint16(port)] = append(byPort[uint16(port)], f.Rules.On(i))
		}
	}
	return f.Rules, byPort, nil
}
