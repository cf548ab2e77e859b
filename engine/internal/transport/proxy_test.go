package transport

import (
	"bytes"
	"fmt"
	"testing"
)

const (
	proxyV2   = "\r\n\r\n\x00\r\nQUIT\n"
	proxyIPv4 = "\xc0\x00\x02\x01\xc0\x00\x02\x02\x03\xe8\x07\x5b"
)

// proxyHeaders has the source that each header names.
var proxyHeaders = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.2 1000 1883\r\n": "192.0.2.1:1000",
	"PROXY TCP6 2001:db8::1 ::1 1000 1883\r\n":     "[2001:db8::1]:1000",
	"PROXY UNKNOWN\r\n":                            "<nil>",
	"PROXY UNKNOWN ::1 ::1 1 2\r\n":                "<nil>",
	"PROXY TCP4 192.0.2.1 192.0.2.2 1000 1883\n":   "refused",
	"PROXY TCP4 ::1 ::1 1000 1883\r\n":             "refused",
	"PROXY TCP4 192.0.2.1 192.0.2.2 65536 1\r\n":   "refused",
	"PROXY " + string(make([]byte, 200)):           "refused",
	"":                                             "refused",

	proxyV2 + "\x21\x11\x00\x0c" + proxyIPv4:                    "192.0.2.1:1000",
	proxyV2 + "\x21\x11\x00\x11" + proxyIPv4 + "\x04\x00\x02xx": "192.0.2.1:1000",
	proxyV2 + "\x20\x11\x00\x0c" + proxyIPv4:                    "<nil>",
	proxyV2 + "\x20\x00\x00\x00":                                "<nil>",
	proxyV2 + "\x21\x11\x00\x04" + proxyIPv4:                    "refused",
	proxyV2 + "\x31\x11\x00\x0c" + proxyIPv4:                    "refused",
	proxyV2 + "\x21\x11\xff\xff":                                "refused",
}

func tryProxyHeader(data, cuts []byte) (source string, rest []byte) {
	input := &cutReader{data: data, cuts: cuts}
	address, err := readProxyHeader(input)
	if err != nil {
		return "refused", nil
	}
	return fmt.Sprint(address), input.data
}

func TestProxyHeaders(t *testing.T) {
	const behind = "\x10 and the rest of a CONNECT"
	for header, want := range proxyHeaders {
		if got, rest := tryProxyHeader([]byte(header+behind), nil); got != want || got != "refused" && string(rest) != behind {
			t.Errorf("%q gave %s and left %q, want %s", header, got, rest, want)
		}
	}
}

func FuzzProxyHeader(f *testing.F) {
	for header := range proxyHeaders {
		f.Add([]byte(header+"\x10\x00"), []byte{0})
	}
	f.Fuzz(func(t *testing.T, data, cuts []byte) {
		source, rest := tryProxyHeader(data, cuts)
		if whole, wholeRest := tryProxyHeader(data, nil); source != whole || !bytes.Equal(rest, wholeRest) {
			t.Fatalf("got %s and %q, and without cuts %s and %q", source, rest, whole, wholeRest)
		}
		if source == "refused" {
			return
		}
		// What was read is the header: it is enough, and no less is.
		header := data[:len(data)-len(rest)]
		alone, _ := tryProxyHeader(header, nil)
		short, _ := tryProxyHeader(header[:len(header)-1], nil)
		if alone != source || short != "refused" {
			t.Fatalf("%q gave %s, alone %s, and a byte short %s", header, source, alone, short)
		}
	})
}
