package engine_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// framed puts a fixed header before a short body.
func framed(first byte, body string) string { return string([]byte{first, byte(len(body))}) + body }

// A breach is a bad packet in MQTT 5 and, if it can be written there, in 3.1.1.
type breach struct {
	v5, v311 string
	reason   codec.Reason
}

func inBoth(packet string, reason codec.Reason) breach { return breach{packet, packet, reason} }

// withProperties makes a breach of the fields around an empty property list.
func withProperties(first byte, before, after string, reason codec.Reason) breach {
	return breach{framed(first, before+"\x00"+after), framed(first, before+after), reason}
}

func badPublishProperties(properties string, reason codec.Reason) breach {
	return breach{v5: framed(0x30, "\x00\x01a"+string(rune(len(properties)))+properties), reason: reason}
}

var breaches = map[string]breach{
	"packet type 0":          inBoth("\x00\x00", codec.MalformedPacket),
	"five bytes of length":   inBoth("\x30\x80\x80\x80\x80\x01", codec.MalformedPacket),
	"padded length":          {v5: "\xc0\x80\x00", reason: codec.MalformedPacket},
	"PINGREQ flags":          inBoth("\xc1\x00", codec.MalformedPacket),
	"PINGREQ body":           inBoth("\xc0\x01\x00", codec.MalformedPacket),
	"PUBACK flags":           inBoth("\x42\x02\x00\x01", codec.MalformedPacket),
	"PUBACK cut short":       inBoth("\x40\x01\x00", codec.MalformedPacket),
	"PUBACK id 0":            inBoth("\x40\x02\x00\x00", codec.ProtocolError),
	"PUBACK reason":          inBoth("\x40\x03\x00\x01\x92", codec.ProtocolError),
	"PUBREL flags":           inBoth("\x60\x02\x00\x01", codec.MalformedPacket),
	"PUBREL id 0":            inBoth("\x62\x02\x00\x00", codec.ProtocolError),
	"DISCONNECT flags":       inBoth("\xe8\x00", codec.MalformedPacket),
	"DISCONNECT reason":      inBoth("\xe0\x01\x01", codec.ProtocolError),
	"CONNACK from a client":  inBoth("\x20\x02\x00\x00", codec.ProtocolError),
	"SUBACK from a client":   withProperties(0x90, "\x00\x01", "\x00", codec.ProtocolError),
	"UNSUBACK from a client": withProperties(0xb0, "\x00\x01", "\x00", codec.ProtocolError),
	"PINGRESP from a client": inBoth("\xd0\x00", codec.ProtocolError),
	"second CONNECT":         withProperties(0x10, "\x00\x04MQTT\x05\x02\x00\x00", "\x00\x01a", codec.ProtocolError),
	"AUTH":                   inBoth("\xf0\x00", codec.ProtocolError),
	"AUTH with a method":     inBoth(framed(0xf0, "\x19\x04\x15\x00\x01m"), codec.BadAuthenticationMethod),

	"PUBLISH at QoS 3":      withProperties(0x36, "\x00\x01a\x00\x01", "", codec.MalformedPacket),
	"DUP at QoS 0":          withProperties(0x38, "\x00\x01a", "", codec.ProtocolError),
	"PUBLISH id 0":          withProperties(0x32, "\x00\x01a\x00\x00", "", codec.ProtocolError),
	"topic past the end":    withProperties(0x30, "\x00\x09a", "", codec.MalformedPacket),
	"empty topic":           withProperties(0x30, "\x00\x00", "", codec.ProtocolError),
	"topic with +":          withProperties(0x30, "\x00\x03a/+", "", codec.TopicNameInvalid),
	"topic with #":          withProperties(0x30, "\x00\x02a#", "", codec.TopicNameInvalid),
	"topic with U+0000":     withProperties(0x30, "\x00\x02a\x00", "", codec.MalformedPacket),
	"topic with surrogate":  withProperties(0x30, "\x00\x03\xed\xa0\x80", "", codec.MalformedPacket),
	"topic with overlong /": withProperties(0x30, "\x00\x02\xc0\xaf", "", codec.MalformedPacket),

	"unknown property":          badPublishProperties("\x7f\x00", codec.MalformedPacket),
	"misplaced property":        badPublishProperties("\x11\x00\x00\x00\x01", codec.MalformedPacket),
	"property cut short":        badPublishProperties("\x02\x00", codec.MalformedPacket),
	"repeated property":         badPublishProperties("\x01\x00\x01\x00", codec.ProtocolError),
	"payload format 2":          badPublishProperties("\x01\x02", codec.ProtocolError),
	"user property not UTF-8":   badPublishProperties("\x26\x00\x01k\x00\x01\xff", codec.MalformedPacket),
	"wildcard response topic":   badPublishProperties("\x08\x00\x01#", codec.ProtocolError),
	"identifier in a PUBLISH":   badPublishProperties("\x0b\x01", codec.ProtocolError),
	"topic alias 0":             badPublishProperties("\x23\x00\x00", codec.TopicAliasInvalid),
	"topic alias past the most": badPublishProperties("\x23\x00\x41", codec.TopicAliasInvalid),

	"SUBSCRIBE flags":          withProperties(0x80, "\x00\x01", "\x00\x01a\x00", codec.MalformedPacket),
	"SUBSCRIBE id 0":           withProperties(0x82, "\x00\x00", "\x00\x01a\x00", codec.ProtocolError),
	"SUBSCRIBE with no filter": withProperties(0x82, "\x00\x01", "", codec.ProtocolError),
	"no options":               withProperties(0x82, "\x00\x01", "\x00\x01a", codec.MalformedPacket),
	"reserved option":          withProperties(0x82, "\x00\x01", "\x00\x01a\x40", codec.MalformedPacket),
	"subscription at QoS 3":    withProperties(0x82, "\x00\x01", "\x00\x01a\x03", codec.ProtocolError),
	"Retain Handling 3":        withProperties(0x82, "\x00\x01", "\x00\x01a\x30", codec.ProtocolError),
	"shared with No Local":     withProperties(0x82, "\x00\x01", "\x00\x0a$share/g/a\x04", codec.ProtocolError),
	"empty filter":             withProperties(0x82, "\x00\x01", "\x00\x00\x00", codec.ProtocolError),
	"# before the end":         withProperties(0x82, "\x00\x01", "\x00\x03#/a\x00", codec.ProtocolError),
	"+ inside a level":         withProperties(0x82, "\x00\x01", "\x00\x02a+\x00", codec.ProtocolError),
	"share with no filter":     withProperties(0x82, "\x00\x01", "\x00\x08$share/g\x00", codec.ProtocolError),
	"share with a wildcard":    withProperties(0x82, "\x00\x01", "\x00\x0a$share/+/a\x00", codec.ProtocolError),
	"identifier 0":             {v5: framed(0x82, "\x00\x01\x02\x0b\x00\x00\x01a\x00"), reason: codec.ProtocolError},
	"two identifiers":          {v5: framed(0x82, "\x00\x01\x04\x0b\x01\x0b\x02\x00\x01a\x00"), reason: codec.ProtocolError},
	"UNSUBSCRIBE flags":        withProperties(0xa0, "\x00\x01", "\x00\x01a", codec.MalformedPacket),
	"UNSUBSCRIBE of nothing":   withProperties(0xa2, "\x00\x01", "", codec.ProtocolError),
	"UNSUBSCRIBE, bad filter":  withProperties(0xa2, "\x00\x01", "\x00\x02a#", codec.ProtocolError),
}

func TestBadPacketEndsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	bystander := b.subscriber("bystander", "#", 0)
	for name, test := range breaches {
		t.Run(name, func(t *testing.T) {
			for version, packet := range map[codec.Version]string{codec.V5: test.v5, codec.V311: test.v311} {
				if packet == "" {
					continue
				}
				c := mqtttest.Dial(t, b.address()).Connect("device", mqtttest.Version(version))
				after := mqtttest.Message{Topic: "a", Payload: "after the breach"}.Packet(0)
				c.Write(after.Append([]byte("\xc0\x00"+packet), version))
				c.Expect(codec.PINGRESP)
				if p := c.ExpectDisconnect(test.reason); version == codec.V5 && p.Text(codec.ReasonString) == "" {
					t.Fatalf("%v has no Reason String", p)
				}
			}
		})
	}
	expectNothingBefore(t, bystander, bystander, "a")
}

func TestBadConnect(t *testing.T) {
	t.Parallel()
	const silent = codec.Success
	v5 := func(flags, rest string) string { return framed(0x10, "\x00\x04MQTT\x05"+flags+"\x00\x00"+rest) }
	v311 := func(flags, rest string) string { return framed(0x10, "\x00\x04MQTT\x04"+flags+"\x00\x00"+rest) }
	tests := map[string]struct {
		packet string
		reason codec.Reason
	}{
		"not a CONNECT":         {"\xc0\x00", silent},
		"HTTP":                  {"GET / HTTP/1.1\r\n\r\n", silent},
		"header flags":          {"\x11" + v5("\x02", "\x00\x00\x01a")[1:], silent},
		"protocol name":         {framed(0x10, "\x00\x04MQTX\x04\x02\x00\x00\x00\x01a"), silent},
		"protocol level":        {framed(0x10, "\x00\x04MQTT\x06\x02\x00\x00\x00\x01a"), codec.UnsupportedProtocolVersion},
		"3.1.1 reserved flag":   {v311("\x03", "\x00\x01a"), silent},
		"3.1.1 password alone":  {v311("\x42", "\x00\x01a\x00\x01p"), silent},
		"3.1.1 wildcard will":   {v311("\x06", "\x00\x01a\x00\x01#\x00\x00"), silent},
		"reserved flag":         {v5("\x03", "\x00\x00\x01a"), codec.MalformedPacket},
		"will QoS without will": {v5("\x0a", "\x00\x00\x01a"), codec.MalformedPacket},
		"will at QoS 3":         {v5("\x1e", "\x00\x00\x01a\x00\x00\x01w\x00\x00"), codec.MalformedPacket},
		"wildcard will":         {v5("\x06", "\x00\x00\x01a\x00\x00\x01#\x00\x00"), codec.TopicNameInvalid},
		"alias in the will":     {v5("\x06", "\x00\x00\x01a\x03\x23\x00\x01\x00\x01w\x00\x00"), codec.MalformedPacket},
		"missing user name":     {v5("\x82", "\x00\x00\x01a"), codec.MalformedPacket},
		"bytes after the end":   {v5("\x02", "\x00\x00\x01ax"), codec.MalformedPacket},
		"id not UTF-8":          {v5("\x02", "\x00\x00\x01\xff"), codec.MalformedPacket},
		"Receive Maximum 0":     {v5("\x02", "\x03\x21\x00\x00\x00\x01a"), codec.ProtocolError},
		"Maximum Packet Size 0": {v5("\x02", "\x05\x27\x00\x00\x00\x00\x00\x01a"), codec.ProtocolError},
		"problem information 2": {v5("\x02", "\x02\x17\x02\x00\x01a"), codec.ProtocolError},
		"data without a method": {v5("\x02", "\x03\x16\x00\x00\x00\x01a"), codec.ProtocolError},
	}
	b := startBroker(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := mqtttest.Dial(t, b.address())
			if c.Write([]byte(test.packet)); test.reason != silent {
				c.ExpectReason(codec.CONNACK, test.reason)
			}
			c.ExpectClosed()
		})
	}
	wantEqual(t, "the number admitted", b.metric("weir_connections_accepted_total"), 0)
}

func TestOddButValidPacketsAreAccepted(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	c := b.connect("password alone", func(p *codec.Connect) { p.HasPassword, p.Password = true, []byte{0, 0xff} })
	c.Write([]byte("\x62\x03\x00\x01\x00" + "\x62\x04\x00\x02\x92\x00"))
	c.Expect(codec.PUBCOMP)
	c.Expect(codec.PUBCOMP)
	c.Subscribe("#", 0)
	c.PublishMessage(mqtttest.Message{Topic: "\ufeff\ufffd", Payload: "\xff", Properties: withNumber(codec.PayloadFormatIndicator, 1)})
	c.Receive("\ufeff\ufffd", "\xff")

	c = b.connect("padded length", mqtttest.Version(codec.V311))
	c.Write([]byte("\xc0\x80\x00"))
	c.Expect(codec.PINGRESP)

	c = b.connect("SUBSCRIBE with DUP", mqtttest.Version(codec.V31))
	c.Write([]byte(framed(0x8a, "\x00\x01\x00\x01a\x00")))
	c.ExpectAck(codec.SUBACK, 1)
}

func TestBadPacketsAreAllCountedAndSomeLogged(t *testing.T) {
	t.Parallel()
	const total, linesPerSecond = 60, 10
	log := new(logBuffer)
	b := startBroker(t, func(c *engine.Config) { c.Logger = log.logger(slog.LevelInfo) }).oneNode()
	start := time.Now()
	for range total {
		c := b.connect("device")
		c.Write([]byte{0, 0})
		c.ExpectDisconnect(codec.MalformedPacket)
	}
	most := linesPerSecond * (int(time.Since(start).Seconds()) + 2)
	if lines := log.count("client=device", "malformed_packet"); lines < linesPerSecond || lines > most {
		t.Fatalf("%d lines were logged, want %d to %d", lines, linesPerSecond, most)
	}
	wantEqual(t, "the count", b.metric(closedFor("malformed_packet")), total)
}
