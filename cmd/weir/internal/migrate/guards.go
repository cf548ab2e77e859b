package migrate

import "cmp"

// rules decide who may connect and what they may do.
type rules struct {
	passwordFile, aclFile string
	anonymous             bool
}

// A guard is the security options of the broker, or of one listener.
type guard struct {
	rules
	// decided says that allow_anonymous was given.
	decided  bool
	obstacle string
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
		if c.perListener, err = o.flag(); c.perListener != was && *g != (guard{}) {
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
		c.obstruct(&c.everywhere, o, "refuses clients that Weir would admit")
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

// open reports whether the rules let anyone in, with the rights of any user.
func (r rules) open() bool { return r.anonymous && (r.passwordFile == "" || r.aclFile == "") }

// loginObstacle says why Weir cannot admit the listener's clients as Mosquitto does.
// In Weir a certificate's common name is always the user, and no password is asked.
func (l *listener) loginObstacle() string {
	switch {
	case l.port == 0 && (l.certFile != "" || l.webSocket):
		return "Weir has neither TLS nor WebSocket on a unix socket"
	case (l.certFile == "") != (l.keyFile == ""):
		return "it has only one of certfile and keyfile"
	case !l.certified() && (l.needsCertificate || l.byName || l.bySubject):
		return "it names its clients by certificates, but lacks require_certificate or certfile"
	case !l.certified() && !l.guard.anonymous && l.guard.passwordFile == "":
		return "Mosquitto admits nobody there, since it has neither allow_anonymous nor a password_file"
	case !l.certified():
		return ""
	case l.caFile == "" && l.caPath:
		return "its CAs are in a capath; join them into one file, and name that as cafile"
	case l.caFile == "":
		return "it requires certificates but has no cafile"
	case l.byName, l.guard.open(), l.bySubject && l.guard.aclFile == "":
		return ""
	case l.bySubject:
		return "its ACL names users by the whole subject of their certificates, and Weir by the common name"
	}
	return "it asks for a certificate and a password too, and Weir would take the certificate alone"
}

// acceptsGuard reports whether g gives the listener's clients no more than its own does.
func (l *listener) acceptsGuard(g guard) bool {
	own := l.guard
	switch {
	case own.aclFile != "" && own.aclFile != g.aclFile:
		return false
	case l.certified():
		return true
	case !g.anonymous && g.passwordFile == "": // which admits nobody here
		return false
	}
	return own.open() || own.passwordFile == g.passwordFile && (own.anonymous || !g.anonymous)
}

// commonGuard returns that guard of a listener which the most listeners accept.
func commonGuard(all []*listener) (best guard) {
	most := 0
	for _, candidate := range all {
		accepting := 0
		for _, l := range all {
			if candidate.obstacle == "" && l.obstacle == "" && l.acceptsGuard(candidate.guard) {
				accepting++
			}
		}
		if accepting > most {
			best, most = candidate.guard, accepting
		}
	}
	if most == 0 { // so that a listener added later is not left without them
		for _, l := range all {
			best.passwordFile, best.aclFile = cmp.Or(best.passwordFile, l.guard.passwordFile), cmp.Or(best.aclFile, l.guard.aclFile)
		}
	}
	return best
}
