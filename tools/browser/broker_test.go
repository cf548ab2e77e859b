package browser

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/internal/wire"
)

// broker is a run of weir, and the token that it made.
type broker struct {
	*weirproc.Process
	t     *testing.T
	token string
}

func serve(t *testing.T, settings ...string) *broker {
	t.Helper()
	return serveFrom(t, filepath.Join(t.TempDir(), "data"), settings...)
}

func serveFrom(t *testing.T, dir string, settings ...string) *broker {
	t.Helper()
	needBrowser(t)
	return start(t, weirproc.Serve(binary, dir, append([]string{"shards=2"}, settings...)...), dir)
}

func start(t *testing.T, command weirproc.Command, dir string) *broker {
	t.Helper()
	process, err := command.Start()
	check(t, err)
	t.Cleanup(func() { process.Kill() })
	token, err := os.ReadFile(filepath.Join(dir, "admin.token"))
	check(t, err)
	return &broker{process, t, strings.TrimSpace(string(token))}
}

func (b *broker) metric(name string) float64 {
	b.t.Helper()
	samples, err := b.Metrics()
	check(b.t, err)
	value, ok := samples[name]
	if !ok {
		b.t.Fatalf("there is no metric %s", name)
	}
	return value
}

// call makes a request of the API that must succeed, and returns the answer.
func (b *broker) call(method, path, body string) []byte {
	b.t.Helper()
	request, err := http.NewRequest(method, "http://"+b.Admin+api.Prefix+path, strings.NewReader(body))
	check(b.t, err)
	request.Header.Set("Authorization", "Bearer "+b.token)
	response, err := (&http.Client{Timeout: weirproc.Patience}).Do(request)
	check(b.t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if check(b.t, err); response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer
}

func ask[T any](b *broker, method, path, body string) (answer T) {
	b.t.Helper()
	check(b.t, json.Unmarshal(b.call(method, path, body), &answer))
	return answer
}

// admits says whether the broker accepts a CONNECT.
func (b *broker) admits(connect *codec.Connect) bool {
	b.t.Helper()
	conn, err := wire.Dial(b.Addr, connect)
	if errors.Is(err, wire.ErrProtocol) {
		return false
	}
	check(b.t, err)
	client{conn, b.t}.leave()
	conn.Close()
	return true
}

func login(id, user, password string) *codec.Connect {
	connect := persistent(id)
	connect.HasUserName, connect.UserName = true, []byte(user)
	connect.HasPassword, connect.Password = true, []byte(password)
	return connect
}

type client struct {
	*wire.Conn
	t *testing.T
}

// connect subscribes to the filters at QoS 2.
func (b *broker) connect(connect *codec.Connect, filters ...string) client {
	b.t.Helper()
	conn, err := wire.Dial(b.Addr, connect)
	check(b.t, err)
	b.t.Cleanup(conn.Close)
	c := client{conn, b.t}
	for _, filter := range filters {
		c.Subscribe(filter, 2)
		c.expect(codec.SUBACK)
	}
	return c
}

func persistent(id string) *codec.Connect { return wire.Persistent(codec.V5, id) }

func (b *broker) publisher() client {
	b.t.Helper()
	return b.connect(wire.Clean(codec.V5, "publisher"))
}

func (c client) expect(kind codec.Type) wire.Packet {
	c.t.Helper()
	packet, err := c.Read()
	if check(c.t, err); packet.Type != kind {
		c.t.Fatalf("got %v, want %v", packet.Type, kind)
	}
	return packet
}

// leave disconnects, and waits until the broker has closed its end.
func (c client) leave() {
	c.Disconnect()
	for {
		if _, err := c.Read(); err != nil {
			return
		}
	}
}

func (c client) send(topic, payload string) {
	c.t.Helper()
	c.Publish(&codec.Publish{Topic: []byte(topic), Payload: []byte(payload), QoS: 1, ID: 1})
	c.expect(codec.PUBACK)
}

func (c client) retain(payload string, topics ...string) {
	c.t.Helper()
	for i, topic := range topics {
		c.Publish(&codec.Publish{Topic: []byte(topic), Payload: []byte(payload), QoS: 1, ID: uint16(i + 1), Retain: true})
	}
	for range topics {
		c.expect(codec.PUBACK)
	}
}
