package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

const (
	// rareEvery is the distance between the messages on a stream's rare topic,
	// which stay live for absent subscribers while those around them die.
	rareEvery  = 64
	headerSize = 5
)

// A stream is one publisher's messages, numbered from 1. A message's topic and
// payload follow from its number.
type stream struct {
	index byte
	qos   byte
}

func (s stream) topic(number int) []byte {
	if number%rareEvery == 0 {
		return fmt.Appendf(nil, "crash/rare/%d", s.index)
	}
	return fmt.Appendf(nil, "crash/usual/%d", s.index)
}

// payload is half noise and half zeros, so that some commits are compressed.
func (s stream) payload(number int) []byte {
	random := rand.NewPCG(uint64(s.index), uint64(number))
	words := int(random.Uint64() % 48)
	payload := binary.BigEndian.AppendUint32([]byte{s.index}, uint32(number))
	for range words {
		payload = binary.BigEndian.AppendUint64(payload, random.Uint64())
	}
	return append(payload, make([]byte, 8*words)...)
}

// A ledger is what one subscriber's application has been handed.
type ledger struct {
	streams []stream
	qos     byte
	// step is 1, or rareEvery for a subscriber to the rare topics.
	step int
	// seen has an element for each message of a stream up to the newest to arrive.
	seen [][]bool
	tally
}

func newLedger(streams []stream, qos byte, step int) *ledger {
	return &ledger{streams: streams, qos: qos, step: step, seen: make([][]bool, len(streams))}
}

func (l *ledger) record(topic, payload []byte) {
	if len(payload) < headerSize || int(payload[0]) >= len(l.streams) {
		l.corrupt++
		return
	}
	from, number := l.streams[payload[0]], int(binary.BigEndian.Uint32(payload[1:]))
	if number == 0 || number%l.step != 0 || !bytes.Equal(topic, from.topic(number)) || !bytes.Equal(payload, from.payload(number)) {
		l.corrupt++
		return
	}
	seen, i := l.seen[from.index], number/l.step-1
	switch {
	case i >= len(seen):
		seen = append(seen, make([]bool, i+1-len(seen))...)
		l.delivered++
	case !seen[i]:
		l.outOfOrder++
	case min(l.qos, from.qos) == 2:
		l.duplicates++
	default:
		l.repeated++
	}
	seen[i], l.seen[from.index] = true, seen
}

// newest returns the highest number that has arrived from a stream.
func (l *ledger) newest(from stream) int { return len(l.seen[from.index]) * l.step }

// missing counts the messages up to a number that have not arrived.
func (l *ledger) missing(from stream, through int) (count int) {
	seen := l.seen[from.index]
	for i := range through / l.step {
		if i >= len(seen) || !seen[i] {
			count++
		}
	}
	return count
}
