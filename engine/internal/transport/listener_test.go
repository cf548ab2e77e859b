package transport

import "testing"

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]struct {
		Address
		local bool
	}{
		"127.0.0.1:1883":        {Address{Network: "tcp", Place: "127.0.0.1:1883"}, true},
		":1883":                 {Address{Network: "tcp", Place: ":1883"}, false},
		"mqtt://[::1]:0":        {Address{Network: "tcp", Place: "[::1]:0"}, true},
		"mqtts://[::]:8883":     {Address{Network: "tcp", Place: "[::]:8883", TLS: true}, false},
		"tls://localhost:8883":  {Address{Network: "tcp", Place: "localhost:8883", TLS: true}, true},
		"ws://0.0.0.0:80/mqtt":  {Address{Network: "tcp", Place: "0.0.0.0:80", WebSocket: true}, false},
		"wss://broker:443":      {Address{Network: "tcp", Place: "broker:443", TLS: true, WebSocket: true}, false},
		"unix:///run/weir.sock": {Address{Network: "unix", Place: "/run/weir.sock"}, true},
	} {
		if got, err := ParseAddress(text); got != want.Address || got.Local() != want.local || err != nil {
			t.Errorf("%q gave %+v, local %t and %v", text, got, got.Local(), err)
		}
	}
	for _, text := range []string{"", "1883", "::1:1883", "host:65536", "host:mqtt", "tls://host", "http://host:80", "unix://"} {
		if got, err := ParseAddress(text); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}
