package codec

// Disconnect is a DISCONNECT packet. Before MQTT 5 it has no fields, and only
// a client may send it.
type Disconnect struct {
	Reason     Reason
	Properties Properties
}

// Decode sets p from the body of a DISCONNECT.
func (p *Disconnect) Decode(_ Header, body []byte, v Version) error {
	r := reader{buf: body}
	p.Reason, p.Properties = r.outcome(DISCONNECT, v)
	return r.finish()
}

// Append appends the shortest encoding of the packet to dst.
func (p *Disconnect) Append(dst []byte, v Version) []byte {
	dst = appendHeader(dst, DISCONNECT.firstByte(), outcomeSize(p.Reason, p.Properties, v))
	return appendOutcome(dst, p.Reason, p.Properties, v)
}
