// Package migrate turns a mosquitto.conf into Weir's settings.
//
// It fails closed. Where Mosquitto restricts a listener in a way that Weir cannot, the
// listener is left out, so the result never gives wider access than the original.
package migrate

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/weirmq/weir/cmd/weir/internal/settings"
	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
)

// Result is a converted configuration.
type Result struct {
	Settings settings.Settings
	// Source has no Database if persistence is off.
	Source engine.MosquittoSource
	// Notes name each option that was not carried over, or not exactly.
	Notes []string
}

// Listens reports whether any listener was carried over.
func (r *Result) Listens() bool { return len(r.Settings.Listen)+len(r.Settings.Listeners) > 0 }

type converter struct {
	reader
	Result

	persistence    bool
	location, file string
	payloadLimit   int

	perListener bool
	general     guard
	// idPrefix is clientid_prefixes, which despite its name is one prefix.
	idPrefix string
	// provesUsers says that a listener which is carried over has passwords or certificates.
	provesUsers bool
	// everywhere is an option that restricts all listeners as Weir cannot.
	everywhere string
	// implicit is the listener of the options that come before any "listener".
	implicit  listener
	early     []option
	listeners []*listener
	bridges   []*bridge
}

// Mosquitto reads a configuration. A mistake in it, or in a file that it names, is an
// *Error.
func Mosquitto(path string) (*Result, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	c := &converter{reader: reader{base: filepath.Dir(absolute)}, Result: Result{Settings: settings.Default()}}
	c.Settings.Session.MaxExpiry = 0 // Mosquitto keeps sessions for ever unless it is told
	if err := c.read(path, true); err != nil {
		return nil, err
	}
	for _, o := range c.options {
		if err := c.apply(o); err != nil {
			return nil, err
		}
	}
	if c.persistence {
		c.Source.Database = c.path(filepath.Join(c.location, cmp.Or(c.file, "mosquitto.db")))
	}
	if limits := &c.Settings.Limits; c.payloadLimit > 0 {
		limits.MaxPacketSize = int64(min(c.payloadLimit+payloadOverhead, codec.MaxPacketSize))
	}
	c.finishListeners()
	if err := c.finishBridges(); err != nil {
		return nil, err
	}
	checked := c.Settings.Config
	if !c.Listens() { // for the sake of the other checks
		checked.Listen, checked.Auth.AllowAnonymous = engine.DefaultConfig().Listen, nil
	}
	if err := checked.Validate(); err != nil {
		return nil, &Error{fmt.Sprintf("Weir could not start with what %s gives: %v", path, err)}
	}
	for _, warning := range checked.Warnings() {
		c.Notes = append(c.Notes, "warning: "+warning)
	}
	return &c.Result, nil
}

func (c *converter) apply(o option) error {
	if o.value == "" {
		return o.errorf("needs a value")
	}
	for _, section := range []func(option) (bool, error){c.generalOption, c.guardOption, c.listenerOption, c.bridgeOption} {
		if known, err := section(o); known || err != nil {
			return err
		}
	}
	c.skip(o, whyNot(o.name))
	return nil
}

// skip never shows a value, which may be a secret.
func (c *converter) skip(o option, why string) {
	c.Notes = append(c.Notes, fmt.Sprintf("not carried over: %s: %s: %s", o.place, o.name, why))
}

func (c *converter) change(o option, how string) {
	c.Notes = append(c.Notes, fmt.Sprintf("changed: %s: %s: %s", o.place, o.name, how))
}

// skipUnless lists a flag that does not have the value that Weir behaves as.
func (c *converter) skipUnless(o option, behaviour bool, why string) error {
	value, err := o.flag()
	if err == nil && value != behaviour {
		c.skip(o, why)
	}
	return err
}

// payloadOverhead is the room that a limit on payloads leaves for the rest of a packet.
const payloadOverhead = 4096

func (c *converter) generalOption(o option) (known bool, err error) {
	s := &c.Settings
	var n int
	var on bool
	switch o.name {
	case "persistence", "retained_persistence":
		c.persistence, err = o.flag()
		if err == nil && !c.persistence {
			c.change(o, `Weir keeps state on disk all the same; set store.sync = "memory" to have it not`)
		}
	case "persistence_location":
		c.location = o.value
	case "persistence_file":
		c.file = o.value
	case "check_retain_source":
		on, err = o.flag()
		s.Retained.CheckSource, c.Source.KeepAllRetained = on, !on
	case "persistent_client_expiration":
		s.Session.MaxExpiry, err = expiration(o)
	case "max_inflight_messages":
		n, err = o.number(0, math.MaxUint16)
		s.Session.MaxInflight, s.Session.MaxInflightV3 = n, n
	case "max_queued_messages":
		n, err = o.number(math.MinInt32, math.MaxInt32)
		s.Session.MaxMessages, s.Session.Overflow = max(n, 0), "drop-newest"
	case "max_queued_bytes":
		n, err = o.number(0, math.MaxInt)
		s.Session.MaxBytes, s.Session.Overflow = int64(n), "drop-newest"
		if n > 0 {
			c.change(o, "Weir counts a message's topic and properties as well as its payload")
		}
	case "max_packet_size":
		n, err = o.number(20, math.MaxUint32)
		s.Limits.MaxPacketSize = int64(min(n, codec.MaxPacketSize))
	case "message_size_limit":
		c.payloadLimit, err = o.number(0, codec.MaxPacketSize)
		if c.payloadLimit > 0 && slices.ContainsFunc(c.options, func(other option) bool { return other.name == "max_packet_size" }) {
			c.payloadLimit = 0
			c.skip(o, "Weir limits whole packets, and takes max_packet_size for that")
		} else if c.payloadLimit > 0 {
			c.change(o, fmt.Sprintf("Weir limits whole packets, so limits.max_packet_size is this and %d bytes", payloadOverhead))
		}
	case "max_keepalive":
		n, err = o.number(0, math.MaxUint16)
		if n > 0 && n < math.MaxUint16 {
			s.Limits.MaxKeepAlive = time.Duration(n) * time.Second
			c.change(o, "Weir refuses MQTT 3 clients that ask for more, as Mosquitto does from 2.0.12")
		}
	case "global_max_connections":
		n, err = o.number(-1, math.MaxInt32)
		s.Limits.MaxConnections = max(n, 0)
	case "sys_interval":
		n, err = o.number(0, math.MaxUint16)
		s.Sys.Interval = time.Duration(n) * time.Second
	case "queue_qos0_messages":
		err = c.skipUnless(o, false, "Weir queues only QoS 1 and 2 for an absent client")
	case "retain_available":
		err = c.skipUnless(o, true, "Weir always takes retained messages; retained.topics limits which it stores")
	case "upgrade_outgoing_qos":
		err = c.skipUnless(o, false, "Weir never raises a message's QoS")
	case "set_tcp_nodelay":
		err = c.skipUnless(o, true, "Weir always sets it, and gathers its writes itself")
	default:
		return false, nil
	}
	return true, err
}

func expiration(o option) (time.Duration, error) {
	const day = 24 * time.Hour
	word := o.word()
	unit, ok := map[byte]time.Duration{'s': time.Second, 'h': time.Hour, 'd': day, 'w': 7 * day, 'm': 30 * day, 'y': 365 * day}[word[len(word)-1]]
	n, err := strconv.ParseUint(word[:len(word)-1], 10, 32)
	if !ok || err != nil || n == 0 {
		return 0, o.errorf("%.40q is not a number and one of h, d, w, m and y", word)
	}
	return time.Duration(min(n*uint64(unit/time.Second), math.MaxUint32)) * time.Second, nil
}
