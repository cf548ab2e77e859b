package codec

// Auth is an AUTH packet, which only MQTT 5 has. Unless it is a bare Success,
// its properties hold an Authentication Method.
type Auth struct {
	Reason     Reason
	Properties Properties
}

// Decode sets p from the body of an AUTH.
func (p *Auth) Decode(_ Header, body []byte, v Version) error {
	*p = Auth{}
	if v != V5 {
		return errPacketType
	}
	r := reader{buf: body}
	if r.more() { // unlike elsewhere, the two are left out together or not at all
		p.Reason = r.reason(AUTH)
		p.Properties = r.properties(inAuth, v)
	}
	if _, ok := p.Properties.Bytes(AuthenticationMethod); !ok && !p.bare() {
		r.fail(errAuthMethod)
	}
	return r.finish()
}

// Append appends the packet to dst, or nothing before MQTT 5.
func (p *Auth) Append(dst []byte, v Version) []byte {
	switch {
	case v != V5:
		return dst
	case p.bare():
		return appendHeader(dst, AUTH.firstByte(), 0)
	}
	dst = appendHeader(dst, AUTH.firstByte(), 1+p.Properties.size(v))
	return appendProperties(append(dst, byte(p.Reason)), p.Properties, v)
}

func (p *Auth) bare() bool { return p.Reason == Success && len(p.Properties) == 0 }
