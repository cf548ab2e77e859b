package e2e

import (
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
)

func TestCtlPublishesABatchAndAsksForAReply(t *testing.T) {
	t.Parallel()
	b := serve(t)
	device := b.subscriber("device", "cmd", 1)
	batch := b.program(binary, "ctl", "publish-batch", "-")
	batch.Stdin = strings.NewReader(`[{"topic":"cmd","text":"a","qos":1},{"topic":"nobody"},{"topic":"cmd","text":"b","qos":1}]`)
	b.finish(batch).prints(`^published 3 of the list; no subscription matched 1$`)
	device.takeText("a")
	device.takeText("b")

	var printed strings.Builder
	ask := b.program(binary, "ctl", "request", "cmd", "ping", "--qos", "1", "--timeout", "30s", "--content-type", "text/plain", "--property", "k=v")
	ask.Stdout, ask.Stderr = &printed, &printed
	check(t, ask.Start())
	request := device.take()
	if contentType, _ := request.Properties.Bytes(codec.ContentType); string(contentType) != "text/plain" {
		t.Errorf("the content type is %q", contentType)
	}
	responseTopic, _ := request.Properties.Bytes(codec.ResponseTopic)
	device.send(string(responseTopic), "pong\x1b", false)
	if err := ask.Wait(); err != nil || !strings.HasPrefix(printed.String(), `pong\`) {
		t.Errorf("it printed %q (%v), want the reply escaped", printed.String(), err)
	}
	b.ctl("request", "nobody", "x", "--timeout", "20ms").fails(1, "no reply came within 20ms")
	b.ctl("publish", "cmd", "x", "--expiry", "soon").fails(2, "expiry")
}
