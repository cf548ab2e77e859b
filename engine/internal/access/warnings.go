package access

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/certs"
)

// LogWarnings writes a line for each of the Warnings, and for each listener that roles leave open.
func (f *Files) LogWarnings(logger *slog.Logger) {
	for _, warning := range f.Warnings {
		logger.Warn("a file may not do what was meant", "detail", warning)
	}
	for i, l := range f.options.Listeners {
		r := f.Rules.On(i)
		if r.Users && r.ACL == nil && !r.Unrestricted && r.Checks == nil && (r.Anonymous || r.Passwords != nil || r.Hook != nil) {
			logger.Warn("roles bind only stored users, and other clients of this listener may do anything; set auth.acl_file, even to an empty file", "listener", l.Address)
		}
	}
}

// warnOfSlashes names the users to whom a pattern grants less than it seems to.
func (f *Files) warnOfSlashes() {
	var users []string
	for _, rules := range f.Rules.Listeners {
		if rules.ACL.Uses("%u") {
			users = append(users, slices.DeleteFunc(rules.Passwords.Users(), func(user string) bool { return !rules.ACL.LosesGrants(user, "") })...)
		}
	}
	slices.Sort(users)
	users = slices.Compact(users)
	if len(users) > 0 {
		f.Warnings = append(f.Warnings, fmt.Sprintf(
			"users with a / in their names get nothing from the ACL's patterns with %%u: %d, such as %.200q; give them topic lines", len(users), users[0]))
	}
}

// LogMissingLists names each CA whose clients are refused for want of a revocation list.
// A CA that has an intermediate is taken to issue no client's certificate itself.
func (f *Files) LogMissingLists(logger *slog.Logger) {
	for i, l := range f.options.Listeners {
		t := f.options.tlsOf(l)
		if t.CRLFile == "" {
			continue
		}
		trust := f.Rules.Trust[i]
		for _, ca := range trust.CAs {
			if !trust.HasList(ca) && !hasIntermediate(trust, ca) {
				logger.Warn("a CA has no revocation list, so the clients that it issued itself are refused",
					"listener", l.Address, "ca", ca.Subject.String(), "setting", t.key("crl_file"), "file", t.CRLFile)
			}
		}
	}
}

func hasIntermediate(trust *auth.Trust, ca *x509.Certificate) bool {
	return slices.ContainsFunc(trust.CAs, func(c *x509.Certificate) bool { return !certs.SelfIssued(c) && bytes.Equal(c.RawIssuer, ca.RawSubject) })
}
