package engine_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// BenchmarkWebhook has MQTT clients publish over TCP to a broker on its defaults, whose webhook posts to
// an endpoint on loopback. That checks each signature, decodes each body and checks each publisher's
// order. The time ends when it has the last message.
func BenchmarkWebhook(b *testing.B) {
	for _, qos := range []byte{1, 0} {
		b.Run(fmt.Sprint("qos", qos), func(b *testing.B) { benchmarkWebhook(b, qos) })
	}
}

func benchmarkWebhook(b *testing.B, qos byte) {
	const publishers, burst, bursts, secret = 20, 100, 2, "a secret"
	// The loop is closed: a publisher has so many bursts that the endpoint has yet to get.
	room, next, requests := make(map[string]chan struct{}), make(map[string]int), 0
	rounds := (b.N + publishers*burst - 1) / (publishers * burst)
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part does not decode
		var batch api.WebhookBatch
		if err := json.Unmarshal(body, &batch); err != nil || r.Header.Get("webhook-signature") != hookSignature([]byte(secret), r.Header, body) {
			b.Errorf("a request is not whole and signed: %v", err)
		}
		mu.Lock()
		defer mu.Unlock()
		requests++
		for _, m := range batch.Messages {
			if n, _ := strconv.Atoi((*m.Text)[90:]); n != next[m.ClientID] {
				b.Errorf("%s: got %d, want %d", m.ClientID, n, next[m.ClientID])
			}
			next[m.ClientID]++
			if next[m.ClientID]%burst == 0 {
				<-room[m.ClientID]
			}
		}
	}))
	b.Cleanup(server.Close)
	broker := startBroker(b, func(c *engine.Config) {
		c.Shards, c.Webhooks = 0, []engine.WebhookConfig{{Name: "h", URL: server.URL, Topics: []string{"fleet/+/telemetry"}, Secret: secret}}
	})
	clients := make(map[string]*mqtttest.Client)
	for i := range publishers {
		id := fmt.Sprint("dev-", i)
		clients[id], room[id] = broker.connect(id), make(chan struct{}, bursts)
	}
	b.ResetTimer()
	var publishing sync.WaitGroup
	for id, c := range clients {
		publishing.Go(func() {
			for round := range rounds + bursts {
				select {
				case room[id] <- struct{}{}:
				case <-time.After(mqtttest.Patience):
					b.Errorf("the messages of %s do not arrive", id)
					return
				}
				if round < rounds { // the last ones only wait
					publishBurst(c, "fleet/"+id+"/telemetry", qos, round*burst, burst)
				}
			}
		})
	}
	publishing.Wait()
	b.StopTimer()
	mu.Lock()
	defer mu.Unlock()
	total := float64(rounds * publishers * burst)
	b.ReportMetric(total/b.Elapsed().Seconds(), "msg/s")
	b.ReportMetric(total/float64(requests), "msg/request")
}

// publishBurst sends numbered payloads of 100 bytes in one write, and takes their acknowledgements.
func publishBurst(c *mqtttest.Client, topic string, qos byte, first, count int) {
	var packets []byte
	p := codec.Publish{Topic: []byte(topic), QoS: qos}
	for i := range count {
		p.ID, p.Payload = uint16(i+1), fmt.Appendf(p.Payload[:0], "%0100d", first+i)
		packets = p.Append(packets, codec.V5)
	}
	c.Write(packets)
	for i := range count * int(qos) {
		c.ExpectAck(codec.PUBACK, uint16(i+1))
	}
}
