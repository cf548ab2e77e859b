package engine_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func batchOf(count int, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return "POST /publish [" + strings.Join(items, ",") + "]"
}

func TestPublishOverHTTPCarriesProperties(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	c := b.subscriber("c", "t", 0)
	for _, rest := range []string{
		`"expiry":"2d","correlation":"id","user_properties":[{"name":"z","value":"1"},{"name":"a","value":"2"}]`,
		`"expiry":172800,"correlation_base64":"aWQ=","user_properties":{"z":"1","a":"2"}`,
	} {
		b.apiWant(`POST /publish {"topic":"t","text":"v","content_type":"text/plain","response_topic":"back",`+rest+"}", 200, `"matched":true`)
		p := c.ExpectMessage("t", "v")
		got := []string{p.Text(codec.ContentType), p.Text(codec.ResponseTopic), p.Text(codec.CorrelationData)}
		for property := range p.Properties.All() {
			if property.ID == codec.UserProperty {
				got = append(got, string(property.Key)+"="+string(property.Bytes))
			}
		}
		wantEqual(t, "the properties", strings.Join(got, " "), "text/plain back id z=1 a=2")
		if left := p.Number(codec.MessageExpiryInterval); left > 172800 || left < 172700 {
			t.Errorf("the expiry is %d s, want two days", left)
		}
	}
}

func TestPublishOverHTTPNamesTheBadFieldAndPublishesNothing(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Limits.MaxTopicLevels = 4 })
	c := b.subscriber("c", "#", 0)
	for fields, cause := range map[string]string{
		`"topic":"$SYS/x"`: "topic: only the broker", `"topic":"a/b/c/d/e"`: "topic: the topic has more levels", `"topic":"a\u0001"`: "topic: ",
		`"topic":"t","qos":"1"`: "qos", `"topic":"t","base64":"?"`: "base64", `"topic":"t","expiry":-1`: "expiry: ", `"topic":"t","expiry":{}`: "expiry: ",
		`"topic":"t","content_type":"a\n"`: "content_type: ", `"topic":"t","response_topic":"a/#"`: "response_topic: ",
		`"topic":"t","correlation":"a","correlation_base64":"YQ=="`:      "correlation_base64: ",
		`"topic":"t","correlation":"` + strings.Repeat("x", 1<<16) + `"`: "correlation: ",
		`"topic":"t","user_properties":{"a":1}`:                          "user_properties: ",
		`"topic":"t","user_properties":{"a":"b","c":"\u0000"}`:           "user_properties[1].value: ",
	} {
		b.apiWant(`POST /publish {`+fields+`}`, 400, cause)
		b.apiWant(`POST /request {`+fields+`}`, 400, cause)
		b.apiWant(`POST /publish [{"topic":"good"},{`+fields+`}]`, 400, "[1]: ")
	}
	for fields, cause := range map[string]string{
		`"timeout":"11m"`: "timeout: ", `"timeout":0`: "timeout: ", `"response_topic":"t"`: "answer itself",
		`"response_topic":"$SYS/reply/short"`: "random characters", `"response_topic":"$SYS/other"`: "response_topic: only the broker",
	} {
		b.apiWant(`POST /request {"topic":"t",`+fields+`}`, 400, cause)
	}
	b.apiWant(batchOf(api.MaxBatch+1, func(int) string { return `{"topic":"t"}` }), 400, "more than 1000")
	b.apiWant(`POST /publish []`, 200, `{"accepted":0,"messages":[]}`)
	b.apiWant(`POST /publish {"topic":"marker"}`, 200, "")
	c.ExpectMessage("marker", "")
}

func TestABatchKeepsItsOrderSharesASyncAndSurvivesACrash(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.subscriber("away", "t/#", 1, mqtttest.Persistent).Disconnect()
	live := b.subscriber("live", "t/#", 0)
	syncs := b.metric("weir_wal_sync_seconds_count")
	answer := apiCall[api.PublishedBatch](b, batchOf(api.MaxBatch, func(i int) string {
		return fmt.Sprintf(`{"topic":"t/%d","text":"%d","qos":%d}`, i%7, i, i%2)
	}))
	wantEqual(t, "accepted", answer.Accepted, api.MaxBatch)
	if more := b.metric("weir_wal_sync_seconds_count") - syncs; more > 20 {
		t.Errorf("the batch took %v syncs", more)
	}
	for i := range api.MaxBatch {
		live.ExpectMessage("t/"+strconv.Itoa(i%7), strconv.Itoa(i))
	}
	b.crash()
	away := b.connect("away", mqtttest.Persistent)
	for i := 1; i < api.MaxBatch; i += 2 {
		away.Receive("t/"+strconv.Itoa(i%7), strconv.Itoa(i))
	}
}

func TestABatchSaysWhatWasAcceptedWhenRoomRunsOut(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Retained.MaxMessages = 2 })
	c := b.subscriber("c", "#", 0)
	var answer api.PublishedBatch
	body := wantAnswer(t, b.apiOpen(batchOf(5, func(i int) string {
		return fmt.Sprintf(`{"topic":"%d","text":"v","qos":1,"retain":%t}`, i, i < 3)
	})), http.StatusInsufficientStorage, "[2]: ")
	if err := json.Unmarshal(body, &answer); err != nil || answer.Accepted != 2 || len(answer.Messages) != 2 || !strings.Contains(answer.Cause, "retained.max_messages") {
		t.Fatalf("got %s (%v)", body, err)
	}
	b.apiWant(`POST /publish {"topic":"marker"}`, 200, "")
	c.ExpectMessage("0", "v")
	c.ExpectMessage("1", "v")
	c.ExpectMessage("marker", "")
	b.awaitLog("operator action", "action=publish", "messages=2")
}
