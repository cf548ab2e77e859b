//go:build linux

package driver

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A payload is a stamp, noise and, where there is room for it, a seal:
//
//	+-----------+-----------------+----------+
//	| stamp (8) | noise (size-16) | seal (8) |
//	+-----------+-----------------+----------+
//
// The stamp is the publisher and the sequence number, scrambled reversibly with
// the run's key, so that it does not compress and a message of another run is
// not taken for one of ours. The seal follows from the stamp, and shows that
// both ends belong to one message.
const (
	wordBytes    = 8
	sequenceBits = 44

	scramble   = 0x9E3779B97F4A7C15
	unscramble = 0xF1DE83E19937733D // scramble's inverse modulo 2^64
)

// payloads makes and recognises the payloads of one run.
type payloads struct {
	key  uint64
	size int
}

func (p payloads) append(dst []byte, publisher int, sequence uint64) []byte {
	start := len(dst)
	dst = slices.Grow(dst, p.size)[:start+p.size]
	payload := dst[start:]

	stamp := ((uint64(publisher)<<sequenceBits | sequence) ^ p.key) * scramble
	// Seeding with the stamp itself would make one message's noise the next one's, shifted.
	seal := mix(stamp)
	state, rest := seal, payload[wordBytes:]
	for ; len(rest) >= wordBytes; rest = rest[wordBytes:] {
		state += scramble
		binary.LittleEndian.PutUint64(rest, mix(state))
	}
	// The seal also covers the bytes short of a word. In a small payload the stamp overwrites part of it.
	binary.LittleEndian.PutUint64(payload[p.size-wordBytes:], seal)
	binary.LittleEndian.PutUint64(payload, stamp)
	return dst
}

// identify returns whose message a payload is. It reads only the two ends.
func (p payloads) identify(payload []byte) (publisher int, sequence uint64, intact bool) {
	if len(payload) != p.size {
		return 0, 0, false
	}
	stamp := binary.LittleEndian.Uint64(payload)
	plain := stamp*unscramble ^ p.key
	intact = p.size < 2*wordBytes || binary.LittleEndian.Uint64(payload[p.size-wordBytes:]) == mix(stamp)
	return int(plain >> sequenceBits), plain & (1<<sequenceBits - 1), intact
}

// mix turns a counter into noise with one wide multiplication.
func mix(x uint64) uint64 {
	high, low := bits.Mul64(x, x^0xE7037ED1A0B428DB)
	return high ^ low
}
