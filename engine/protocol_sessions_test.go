package engine_test

import (
	"testing"

	"github.com/weirmq/weir/engine/internal/mqtttest"
)

func TestSessionSurvivesRestartAndCrash(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	c := b.connect("device", mqtttest.Expiry(3600))
	c.Subscribe("a", 1)
	c.Disconnect()
	b.restart()
	b.connect("backend").Publish("a", "one", 1)
	b.crash()
	b.awaitMetric("weir_queued_messages", 1)
	b.connect("device", mqtttest.Persistent).Receive("a", "one")
}
