package bans

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
)

// Kind is what a ban goes by. Its text is the field's name in the API.
type Kind string

// The kinds.
const (
	ByClientID Kind = "client_id"
	ByUser     Kind = "user"
	ByAddress  Kind = "address"
)

// A target is what is banned: a name, or with ByAddress a network.
type target struct {
	kind    Kind
	name    string
	network netip.Prefix
}

// String is the name under which the ban is stored.
func (t target) String() string { return string(t.kind) + "=" + t.value() }

func (t target) value() string {
	switch {
	case t.kind != ByAddress:
		return t.name
	case t.network.IsSingleIP():
		return t.network.Addr().String()
	}
	return t.network.String()
}

func (t target) id() string {
	sum := sha256.Sum256([]byte(t.String()))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10]))
}

func targetOf(ban *api.Ban) (target, error) {
	switch {
	case ban.ClientID != "" && ban.User == "" && ban.Address == "":
		return parseTarget(ByClientID, ban.ClientID)
	case ban.ClientID == "" && ban.User != "" && ban.Address == "":
		return parseTarget(ByUser, ban.User)
	case ban.ClientID == "" && ban.User == "" && ban.Address != "":
		return parseTarget(ByAddress, ban.Address)
	}
	return target{}, errors.New("a ban needs exactly one of client_id, user and address")
}

func parseTarget(kind Kind, value string) (t target, err error) {
	t.kind = kind
	switch {
	case kind == ByAddress:
		t.network, err = parseNetwork(value)
	case kind != ByClientID && kind != ByUser:
		err = errors.New("no ban goes by this")
	case len(value) > math.MaxUint16 || !utf8.ValidString(value) || strings.Contains(value, "\x00"):
		err = fmt.Errorf("a name in MQTT is up to %d bytes of UTF-8, none of them zero", math.MaxUint16)
	case kind == ByUser && value == auth.LocalUser:
		err = errors.New(auth.LocalUser + " is the broker's own user, and cannot be banned")
	default:
		t.name = value
	}
	if err != nil {
		return t, fmt.Errorf("%s: %w", kind, err)
	}
	return t, nil
}

// parseNetwork takes an address for a network of one, and writes what is IPv4-mapped as IPv4.
func parseNetwork(text string) (netip.Prefix, error) {
	network, err := netip.ParsePrefix(text)
	if address, addressErr := netip.ParseAddr(text); addressErr == nil {
		network, err = address.Prefix(address.BitLen()) // which drops a zone
	}
	if err != nil {
		return network, fmt.Errorf("%.100q is not an IP address, or a network such as 192.0.2.0/24", text)
	}
	if masked := network.Masked(); masked != network {
		return network, fmt.Errorf("%q is not the start of its network: write %v, or the address alone", text, masked)
	}
	if network.Addr().Is4In6() { // being masked, it has at least 96 bits
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	return network, nil
}
