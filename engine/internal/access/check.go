package access

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/setting"
)

// maxPrefixBytes bounds a mount point, and what begins an assigned client id.
const maxPrefixBytes = 1024

// Check returns the first fault in who is admitted, and reads no file. The TLS options of
// each listener are for [Options.CheckTLS].
func (o *Options) Check() *setting.Error {
	for _, l := range o.Listeners {
		if err := o.checkListenerRules(l); err != nil {
			return err
		}
	}
	return cmp.Or(o.checkEachAdmitsSomeone(), o.checkKeysURL(), o.checkJWT(), o.checkService(),
		setting.Within("auth.max_hashes", o.MaxHashes, math.MaxInt16), o.checkHook())
}

func (o *Options) checkListenerRules(l Listener) *setting.Error {
	switch {
	case o.Hook != nil && l.hasOwnPasswords():
		return conflictWithHook(l.KeyPrefix + "password_file")
	case l.TrustUserNames && (!o.allowsAnonymousOn(l) || o.checksPasswordsOn(l)):
		return setting.Errorf(l.KeyPrefix+"trust_user_names", "is only for a listener that allows anonymous clients, and checks neither passwords nor tokens")
	case l.CertificateUser != "" && o.tlsOf(l).ClientCAFile == "":
		return setting.Errorf(l.KeyPrefix+"certificate_user", "needs a client_ca_file")
	case l.CertificateUser != "" && !slices.Contains(auth.CertificateUsers, l.CertificateUser):
		return setting.OneOf(l.KeyPrefix+"certificate_user", l.CertificateUser, auth.CertificateUsers...)
	}
	return cmp.Or(checkPrefix(l.KeyPrefix+"mount_point", l.MountPoint), checkPrefix(l.KeyPrefix+"assigned_id_prefix", l.AssignedIDPrefix))
}

func checkPrefix(key, prefix string) *setting.Error {
	if prefix != "" && (len(prefix) > maxPrefixBytes || strings.HasPrefix(prefix, "$") || codec.CheckTopic([]byte(prefix)) != nil ||
		codec.CheckCharacters("", []byte(prefix), 0) != nil) {
		return setting.Errorf(key, "%.80q must be text of at most %d bytes, with no +, # or control character, and no $ at its start", prefix, maxPrefixBytes)
	}
	return nil
}

// checkEachAdmitsSomeone refuses a listener that could admit nobody. Where several could
// not and no option is plainly to blame, it names one that other machines can reach.
func (o *Options) checkEachAdmitsSomeone() *setting.Error {
	var shut []Listener
	for _, l := range o.Listeners {
		byCertificate := o.tlsOf(l).ClientCAFile != "" && l.CertificateUser != auth.UserNone
		if !o.allowsAnonymousOn(l) && !o.checksPasswordsOn(l) && !byCertificate {
			shut = append(shut, l)
		}
	}
	if len(shut) == 0 {
		return nil
	}
	const refusesAll = "false would refuse every client of %q, since no authentication is set up for it"
	first := shut[0]
	exposed := slices.IndexFunc(shut, func(l Listener) bool { return !l.Local })
	switch {
	case first.AllowAnonymous != nil:
		return setting.Errorf(first.KeyPrefix+"allow_anonymous", refusesAll, first.Address)
	case o.AllowAnonymous != nil:
		return setting.Errorf("auth.allow_anonymous", refusesAll, first.Address)
	case first.CertificateUser == auth.UserNone:
		return setting.Errorf(first.KeyPrefix+"certificate_user", "none needs a password_file, or allow_anonymous")
	case exposed >= 0:
		return setting.Errorf(shut[exposed].AddressKey,
			"%q is reachable beyond loopback and no authentication is set up; set auth.password_file, listen on 127.0.0.1, or pass --allow-anonymous to let anyone connect", shut[exposed].Address)
	}
	return setting.Errorf(first.AddressKey,
		"%q asks for no certificate or password, as other listeners do, so it would refuse every client; set auth.password_file, or pass --allow-anonymous", first.Address)
}

func (o *Options) checkJWT() *setting.Error {
	jwt := o.JWT
	switch {
	case !jwt.IsSet() && jwt.Algorithm+jwt.Issuer+jwt.Audience+jwt.RolesClaim+jwt.RulesClaim != "":
		return setting.Errorf("auth.jwt.key_file", "is needed by the other auth.jwt settings, unless auth.jwt.jwks_url is set")
	case !jwt.IsSet():
		return nil
	case jwt.UserClaim == "":
		return setting.Errorf("auth.jwt.user_claim", "needs the name of a claim, such as sub")
	}
	return setting.OneOf("auth.jwt.algorithm", jwt.Algorithm, auth.Algorithms...)
}

func (o *Options) checkHook() *setting.Error {
	switch {
	case o.Hook == nil:
	case o.PasswordFile != "":
		return conflictWithHook("auth.password_file")
	case o.JWT.KeyFile != "":
		return conflictWithHook("auth.jwt.key_file")
	case o.JWT.JWKSURL != "":
		return conflictWithHook("auth.jwt.jwks_url")
	case o.HTTP.URL != "":
		return conflictWithHook("auth.http.url")
	}
	return nil
}

func conflictWithHook(key string) *setting.Error {
	return setting.Errorf(key, "cannot be used together with Hooks.Authenticate, which decides on every client")
}
