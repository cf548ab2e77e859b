package codec

import "slices"

const connackSessionPresent = 0x01

// returnCodes gives the reason for each CONNACK return code of MQTT 3.x.
var returnCodes = [...]Reason{
	0: Success,
	1: UnsupportedProtocolVersion,
	2: ClientIdentifierNotValid,
	3: ServerUnavailable,
	4: BadUserNameOrPassword,
	5: NotAuthorized,
}

// Connack is a CONNACK packet.
type Connack struct {
	// SessionPresent is never sent with a refusal, nor in MQTT 3.1.
	SessionPresent bool
	// Reason is an MQTT 5 code in every version. One that has no 3.x return
	// code is sent there as 3, server unavailable, but Banned as 5, not authorized.
	Reason     Reason
	Properties Properties
}

// Decode sets p from the body of a CONNACK. In MQTT 5 it also understands the
// 3.x "unacceptable protocol version" with which an older server answers.
func (p *Connack) Decode(_ Header, body []byte, v Version) error {
	*p = Connack{}
	if string(body) == "\x00\x01" {
		p.Reason = UnsupportedProtocolVersion
		return nil
	}
	r := reader{buf: body}
	if flags := r.uint8(); v != V31 { // the byte is unused in MQTT 3.1
		if flags&^connackSessionPresent != 0 { // [MQTT-3.2.2-1]
			r.fail(errConnackFlags)
		}
		p.SessionPresent = flags != 0
	}
	if v == V5 {
		p.Reason = r.reason(CONNACK)
	} else if code := int(r.uint8()); code < len(returnCodes) {
		p.Reason = returnCodes[code]
	} else {
		r.fail(errReasonCode)
	}
	if p.SessionPresent && p.Reason.Failed() { // [MQTT-3.2.2-6]
		r.fail(errSessionPresent)
	}
	p.Properties = r.properties(inConnack, v)
	return r.finish()
}

// Append appends the packet to dst. Version 0, that of a client whose own is
// unknown, is encoded as MQTT 3.1.1.
func (p *Connack) Append(dst []byte, v Version) []byte {
	flags := bit(p.SessionPresent && v != V31 && !p.Reason.Failed(), connackSessionPresent)
	code := byte(p.Reason)
	if v != V5 {
		code = returnCode(p.Reason)
	}
	dst = appendHeader(dst, CONNACK.firstByte(), 2+p.Properties.size(v))
	return appendProperties(append(dst, flags, code), p.Properties, v)
}

func returnCode(reason Reason) byte {
	if reason == Banned {
		reason = NotAuthorized
	}
	if code := slices.Index(returnCodes[:], reason); code >= 0 {
		return byte(code)
	}
	return returnCode(ServerUnavailable)
}
