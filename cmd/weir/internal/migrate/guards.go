package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/cmd/weir/internal/textfile"
	"github.com/weirmq/weir/engine"
)

// rules decide who may connect and what they may do.
type rules struct {
	passwordFile, aclFile string
	anonymous             bool
}

// A guard is the security options of the broker, or of one listener.
type guard struct {
	rules
	// decided says that allow_anonymous was given.
	decided      bool
	requireID    bool
	autoIDPrefix string
	obstacle     string
}

func (c *converter) guardOf(l *listener) *guard {
	if c.perListener {
		return &l.guard
	}
	return &c.general
}

const pluginObstacle = "decides on access, and Weir has no plugins"

func (c *converter) guardOption(o option) (known bool, err error) {
	g := c.guardOf(c.current())
	switch o.name {
	case "per_listener_settings":
		was := c.perListener
		c.perListener, err = o.flag()
		if c.perListener != was && *g != (guard{}) {
			err = o.errorf("must come before any other security option")
		}
	case "allow_anonymous":
		g.decided = true
		g.anonymous, err = o.flag()
	case "password_file":
		err = c.setOnce(&g.passwordFile, o)
	case "acl_file":
		err = c.setOnce(&g.aclFile, o)
	case "plugin", "auth_plugin":
		c.obstruct(&g.obstacle, o, pluginObstacle)
	case "global_plugin", "plugin_load", "plugin_use":
		c.obstruct(&c.everywhere, o, pluginObstacle)
	case "clientid_prefixes":
		c.idPrefix = o.value
		return true, nil
	case "allow_zero_length_clientid":
		var allowed bool
		allowed, err = o.flag()
		g.requireID = !allowed
	case "auto_id_prefix":
		g.autoIDPrefix = o.value
	default:
		return false, nil
	}
	if g == &c.implicit.guard {
		c.early = append(c.early, o)
	}
	return true, err
}

func (c *converter) setOnce(path *string, o option) error {
	if *path != "" {
		return o.errorf("is given twice")
	}
	*path = c.path(o.value)
	return nil
}

// certified reports whether every client must show a certificate.
func (l *listener) certified() bool { return l.needsCertificate && l.certFile != "" }

// logsIn reports whether a client's user is the one in its CONNECT.
func (l *listener) logsIn() bool { return !l.certified() || !l.byName && !l.bySubject }

// loginObstacle says why Weir cannot admit the listener's clients as Mosquitto does.
func (l *listener) loginObstacle() string {
	switch {
	case l.port == 0 && (l.certFile != "" || l.webSocket):
		return "Weir has neither TLS nor WebSocket on a unix socket"
	case (l.certFile == "") != (l.keyFile == ""):
		return "it has only one of certfile and keyfile"
	case !l.certified() && (l.needsCertificate || l.byName || l.bySubject):
		return "it names its clients by certificates, but lacks require_certificate or certfile"
	case l.logsIn() && !l.guard.anonymous && l.guard.passwordFile == "":
		return "Mosquitto admits nobody there, since it has neither allow_anonymous nor a password_file"
	case !l.certified():
		return ""
	case l.caFile == "" && l.caPath:
		return "its capath has no certificate under a hashed name; run openssl rehash"
	case l.caFile == "":
		return "it requires certificates but has no cafile"
	}
	return ""
}

// carryGuards sets the rules that hold unless a listener has its own. Where the listeners
// differ they are strict ones, so that a listener added later is not left open.
func (c *converter) carryGuards(all []*listener) {
	a, anonymous, loggingIn := &c.Settings.Auth, true, false
	noneCarried := !slices.ContainsFunc(all, func(l *listener) bool { return l.obstacle == "" })
	for _, l := range all {
		if l.obstacle == "" || noneCarried {
			a.PasswordFile, a.ACLFile = cmp.Or(a.PasswordFile, l.guard.passwordFile), cmp.Or(a.ACLFile, l.guard.aclFile)
		}
		if l.obstacle == "" {
			anonymous, loggingIn = anonymous && (l.guard.anonymous || !l.logsIn()), loggingIn || l.logsIn()
			c.provesUsers = c.provesUsers || l.guard.passwordFile != "" || l.certified()
		}
	}
	a.AllowAnonymous, a.AllowDeniedWill = new(anonymous && loggingIn), true
	if c.provesUsers || a.ACLFile != "" {
		c.Notes = append(c.Notes, "changed: a session belongs to its user, and a client with its id and another user is refused; "+
			"Mosquitto hands it over, as Weir does with auth.allow_session_transfer = true")
	}
	read := map[string]bool{"": true}
	for _, l := range all {
		if file := l.guard.aclFile; !read[file] {
			read[file] = true
			c.reviewACL(file)
		}
	}
}

// reviewACL names what a file means to Mosquitto, and would not to Weir.
func (c *converter) reviewACL(path string) {
	content, _ := textfile.Read(path) // the check of the settings reports an error
	var starred, named bool
	for line := range strings.FieldsFuncSeq(string(content), func(r rune) bool { return r == '\r' || r == '\n' }) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "user" && strings.Contains(line, "*") && !starred:
			starred, c.Settings.Auth.ACLUserWildcards = true, new(false)
			c.Notes = append(c.Notes, fmt.Sprintf("warning: %s: %.200q names one user, * and all, as it does in Mosquitto; "+
				"set auth.acl_user_wildcards = true for * to stand for any text", path, strings.TrimSpace(line)))
		case words[0] == "pattern" && words[1] != "deny" && (strings.Contains(line, "%c") || strings.Contains(line, "%u")) && !named:
			named = true
			c.Notes = append(c.Notes, "changed: "+path+": a client id with a / gets nothing from a pattern with %c, nor such a user name from one with %u; "+
				`Mosquitto lets "a/b" into the topics of "a". Give those clients' users topic lines`)
		}
	}
}

// accessOf returns what a listener needs beside the general rules.
func (c *converter) accessOf(l *listener) engine.ListenerAccess {
	general, g := &c.Settings.Auth, l.guard
	own := engine.ListenerAccess{
		ACLFile: replacing(general.ACLFile, g.aclFile), MountPoint: l.mountPoint, UserAsClientID: l.userAsID,
		RequireClientID: g.requireID, ClientIDPrefix: c.idPrefix, AssignedIDPrefix: cmp.Or(l.autoIDPrefix, g.autoIDPrefix),
	}
	if c.idPrefix != "" { // which an assigned id must have too
		own.AssignedIDPrefix = cmp.Or(own.AssignedIDPrefix, "auto-")
	}
	switch {
	case !l.certified():
	case l.byName:
		own.CertificateUser = "common-name"
	case l.bySubject:
		own.CertificateUser = "subject"
	default:
		own.CertificateUser = "none"
	}
	if !l.logsIn() {
		return own
	}
	own.PasswordFile = replacing(general.PasswordFile, g.passwordFile)
	if g.anonymous != *general.AllowAnonymous {
		own.AllowAnonymous = &g.anonymous
	}
	own.TrustUserNames = g.passwordFile == "" && c.provesUsers
	if own.TrustUserNames {
		c.Notes = append(c.Notes, fmt.Sprintf("warning: listener %s: as in Mosquitto, a client there is whichever user it says, with no password; see listener.trust_user_names", c.address(l)))
	}
	return own
}

// replacing returns the setting that gives a listener its own file in place of the general one.
func replacing(general, own string) string {
	if own == general {
		return ""
	}
	return cmp.Or(own, engine.Cleared)
}
