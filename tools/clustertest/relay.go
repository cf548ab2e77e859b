package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/codec"
)

// startRelay plants a fault: it stands in for a node, and itself acknowledges the first message of the stream 0,
// which it does not pass on. That stream's publisher speaks MQTT 5 at QoS 1.
func (c *cluster) startRelay(target string) (address string, err error) {
	var swallowed atomic.Bool
	return c.network.listen(func(client net.Conn) {
		node, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer c.network.own(node)()
		var relaying sync.WaitGroup
		relaying.Go(func() { relayPackets(client, node, func([]byte) bool { return true }) })
		relayPackets(node, client, func(packet []byte) bool {
			var p codec.Publish
			header, err := codec.DecodeHeader(packet, codec.V5)
			if err != nil || header.Type != codec.PUBLISH || p.Decode(header, packet[header.Size:], codec.V5) != nil ||
				!bytes.HasPrefix(p.Payload, []byte("0 0 ")) || swallowed.Swap(true) {
				return true
			}
			_, _ = client.Write((&codec.Ack{Type: codec.PUBACK, ID: p.ID}).Append(nil, codec.V5)) // the next read fails too
			return false
		})
		relaying.Wait()
	})
}

// relayPackets writes whole packets, so that others may be written between them.
func relayPackets(to, from net.Conn, passes func(packet []byte) bool) {
	defer func() { _ = to.Close() }()
	for input := bufio.NewReader(from); ; {
		first, err := input.ReadByte()
		if err != nil {
			return
		}
		length, err := binary.ReadUvarint(input)
		packet := bytes.NewBuffer(binary.AppendUvarint([]byte{first}, length))
		if err == nil {
			_, err = io.CopyN(packet, input, int64(length))
		}
		if err == nil && passes(packet.Bytes()) {
			_, err = packet.WriteTo(to)
		}
		if err != nil {
			return
		}
	}
}
