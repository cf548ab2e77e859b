package engine_test

import (
	"fmt"
	"testing"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func TestRetainedValuesAreDeletedByFilter(t *testing.T) {
	t.Parallel()
	const values = 2*1024 + 5 // three slices
	b := startBroker(t)
	c := b.connect("publisher")
	var packets []mqtttest.Encoder
	for i := range values {
		packets = append(packets, mqtttest.Message{Topic: fmt.Sprintf("fleet/%d/state", i), Payload: "on", Retain: true}.Packet(0))
	}
	c.Send(packets...)
	c.PublishMessage(mqtttest.Message{Topic: "fleet/7/config", Payload: "kept", QoS: 1, Retain: true})
	c.Subscribe("fleet/7/state", 0)
	c.Receive("fleet/7/state", "on")

	for query, cause := range map[string]string{"": "filter is needed", "filter=a%23": "not valid", "filter=$SYS/%23": "broker's own"} {
		b.apiWant("DELETE /retained?"+query, 400, cause)
	}
	dry := apiCall[api.DeletedValues](b, "DELETE /retained?filter=fleet/%2B/state&dry_run=true")
	if !dry.DryRun || dry.Values != values || len(dry.Topics) != 1000 || b.metric("weir_retained_messages") != values+1 {
		t.Fatalf("a dry run has found %d values and named %d, or has deleted some", dry.Values, len(dry.Topics))
	}
	b.apiWant("DELETE /retained?filter=fleet/%2B/state", 200, fmt.Sprintf(`"dry_run":false,"values":%d,"bytes":%d`, values, dry.Bytes))
	c.Receive("fleet/7/state", "")
	b.awaitLog("delete retained", "filter=fleet/+/state", fmt.Sprint("values=", values))
	b.crash()
	left := apiCall[api.RetainedPage](b, "GET /retained").Values
	if len(left) != 1 || left[0].Topic != "fleet/7/config" {
		t.Errorf("%d values are left", len(left))
	}
}
