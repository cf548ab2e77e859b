package migrate

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/engine"
)

const systemCAs = "/etc/ssl/certs"

var foreignLetters = regexp.MustCompile(`[^\w.-]`)

type bridge struct {
	engine.BridgeConfig
	declared        option
	localID, caPath string
	obstacle        string
}

func (c *converter) bridgeOption(o option) (known bool, err error) {
	if o.name == "connection" {
		c.bridges = append(c.bridges, &bridge{declared: o, BridgeConfig: engine.BridgeConfig{Protocol: "3.1.1"}})
		return true, nil
	}
	b := new(bridge)
	if len(c.bridges) > 0 {
		b = c.bridges[len(c.bridges)-1]
	}
	var n int
	var word string
	var on bool
	switch o.name {
	case "address", "addresses":
		for _, address := range words(o) {
			b.Addresses = append(b.Addresses, withPort(address))
		}
	case "topic":
		err = b.addTopic(o)
	case "bridge_protocol_version":
		switch word, err = o.choice("mqttv50", "mqttv311", "mqttv31"); word {
		case "mqttv50":
			b.Protocol = "5"
		case "mqttv31":
			c.change(o, "the bridge speaks MQTT 3.1.1")
		}
	case "remote_clientid", "clientid":
		b.ClientID = o.value
	case "local_clientid":
		b.localID = o.value
	case "remote_username", "username":
		b.User = o.value
	case "remote_password", "password":
		b.Password = o.value
	case "cleansession":
		b.CleanStart, err = o.flag()
	case "keepalive_interval":
		n, err = o.number(0, math.MaxUint16)
		b.KeepAlive = time.Duration(max(n, 5)) * time.Second
	case "bridge_session_expiry_interval":
		n, err = o.number(0, math.MaxUint32)
		b.SessionExpiry = time.Duration(n) * time.Second
	case "restart_timeout":
		err = b.setBackoff(o)
	case "bridge_cafile":
		b.CAFile = c.path(o.value)
	case "bridge_capath":
		b.caPath = filepath.Clean(c.path(o.value))
	case "bridge_tls_use_os_certs":
		if on, err = o.flag(); on {
			b.caPath = systemCAs
		}
	case "bridge_certfile":
		b.CertFile = c.path(o.value)
	case "bridge_keyfile":
		b.KeyFile = c.path(o.value)
	case "bridge_psk", "bridge_identity":
		c.obstruct(&b.obstacle, o, obstacles["psk_hint"])
	case "bridge_require_ocsp":
		if on, err = o.flag(); on {
			c.obstruct(&b.obstacle, o, "checks for revocation, which a bridge of Weir's does not")
		}
	default:
		return false, nil
	}
	if len(c.bridges) == 0 {
		return true, o.errorf("must come after a connection option")
	}
	return true, err
}

// words splits a value, up to a comment. A # that stands first is a filter.
func words(o option) []string {
	all := strings.Fields(o.value)
	if i := slices.IndexFunc(all[1:], func(word string) bool { return word[0] == '#' }); i >= 0 {
		return all[:i+1]
	}
	return all
}

// withPort takes, as Mosquitto does, what follows the last colon for the port.
func withPort(address string) string {
	host, port := address, "1883"
	if i := strings.LastIndexByte(address, ':'); i >= 0 && !strings.HasSuffix(address, "]") {
		host, port = address[:i], address[i+1:]
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), port)
}

func (b *bridge) setBackoff(o option) error {
	given := words(o)
	least, err := option{o.place, o.name, given[0]}.number(1, math.MaxInt32)
	most := least
	if err == nil && len(given) > 1 {
		most, err = option{o.place, o.name, given[1]}.number(least, math.MaxInt32)
	}
	b.MinBackoff, b.MaxBackoff = time.Duration(least)*time.Second, time.Duration(most)*time.Second
	return err
}

func (b *bridge) addTopic(o option) error {
	if end := strings.IndexByte(o.value[1:], '"'); o.value[0] == '"' && end > 0 { // a filter with spaces
		filter := o.value[1 : 1+end]
		o.value = `""` + o.value[2+end:]
		defer func() { b.Forward[len(b.Forward)-1].Filter = filter }()
	}
	parts := []string{"", "out", "0", "", ""}
	copy(parts, words(o))
	for i := range parts {
		if parts[i] == `""` {
			parts[i] = ""
		}
	}
	direction, directionErr := option{o.place, o.name, strings.ToLower(parts[1])}.choice("out", "in", "both")
	qos, qosErr := option{o.place, o.name, parts[2]}.number(0, 2)
	b.Forward = append(b.Forward, engine.BridgeForward{Filter: parts[0], Direction: direction, QoS: &qos, LocalPrefix: parts[3], RemotePrefix: parts[4]})
	return cmp.Or(directionErr, qosErr)
}

func (c *converter) finishBridges() error {
	host, err := os.Hostname()
	if err != nil && len(c.bridges) > 0 {
		return err
	}
	c.Source.Bridges = make(map[string]string)
	for _, b := range c.bridges {
		if len(b.Addresses) == 0 || len(b.Forward) == 0 {
			return b.declared.errorf("needs an address and a topic")
		}
		if b.CAFile == "" && b.caPath != "" && b.caPath != systemCAs {
			b.obstacle = cmp.Or(b.obstacle, "its CAs are in a bridge_capath; join them into one file, and name that as bridge_cafile")
		}
		b.ClientID = cmp.Or(b.ClientID, host+"."+b.declared.value)
		localID := cmp.Or(b.localID, "local."+b.ClientID)
		if b.obstacle != "" {
			c.Notes = append(c.Notes, fmt.Sprintf("left out: bridge %s: %s; any queue that it has is kept as the session %s", b.declared.value, b.obstacle, localID))
			continue
		}
		name := foreignLetters.ReplaceAllString(b.declared.value, "_")
		b.Name = name[:min(len(name), 64)]
		if b.CAFile+b.caPath == "" {
			b.CertFile, b.KeyFile = "", "" // Mosquitto uses no TLS without a CA
		} else {
			for i := range b.Addresses {
				b.Addresses[i] = "tls://" + b.Addresses[i]
			}
		}
		if b.CleanStart || b.Protocol != "5" {
			b.SessionExpiry = 0
		}
		if b.User == "" {
			b.Password = ""
		}
		c.Settings.Bridges = append(c.Settings.Bridges, b.BridgeConfig)
		c.Source.Bridges[localID] = b.Name
	}
	return nil
}
