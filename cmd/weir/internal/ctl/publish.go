package ctl

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
)

// messageFlags is what publish and request have in common.
type messageFlags struct {
	api.Publication
	file       string
	properties []string
}

func (m *messageFlags) addTo(command *cobra.Command, expiryDefault string) {
	flags := command.Flags()
	flags.Uint8Var(&m.QoS, "qos", 0, "the `QOS`: 0, 1 or 2; only 1 and 2 wait for offline sessions")
	flags.StringVar(&m.file, "file", "", "read the payload from `FILE`, or with - from standard input")
	flags.StringVar((*string)(&m.Expiry), "expiry", "", "drop the message if it is not delivered within this `TIME`; 0 is never (default "+expiryDefault+")")
	flags.StringVar(&m.ContentType, "content-type", "", "the content `TYPE`")
	flags.StringVar(&m.ResponseTopic, "response-topic", "", "the `TOPIC` for the reply")
	flags.StringVar(&m.Correlation, "correlation", "", "the correlation `DATA`")
	flags.StringArrayVar(&m.properties, "property", nil, "a user property, `NAME=VALUE`; may be repeated")
	suggest(command, "qos", "0", "1", "2")
	for _, flag := range []string{"expiry", "content-type", "response-topic", "correlation", "property"} {
		suggest(command, flag)
	}
}

// complete fills in the message from the arguments. JSON would turn text that is not UTF-8 into other text.
func (m *messageFlags) complete(c *ctl, args []string) (err error) {
	m.Topic = args[0]
	switch invalid := codec.CheckTopic([]byte(m.Topic)); {
	case invalid != nil:
		return wrongCall("%q is not a topic: %w", m.Topic, invalid)
	case (len(args) == 2) == (m.file != ""):
		return wrongCall(`give either a PAYLOAD, which may be "", or --file`)
	case !utf8.ValidString(m.ContentType):
		return wrongCall("--content-type: %q is not UTF-8", m.ContentType)
	case !utf8.ValidString(m.ResponseTopic):
		return wrongCall("--response-topic: %q is not UTF-8", m.ResponseTopic)
	}
	m.Correlation, m.CorrelationBase64 = "", []byte(m.Correlation)
	for _, property := range m.properties {
		name, value, ok := strings.Cut(property, "=")
		if !ok || !utf8.ValidString(property) {
			return wrongCall("--property: %q is not NAME=VALUE in UTF-8", property)
		}
		m.UserProperties = append(m.UserProperties, api.UserProperty{Name: name, Value: value})
	}
	if m.file == "" {
		m.Base64 = []byte(args[1])
		return nil
	}
	m.Base64, err = c.readPayload(m.file)
	if err != nil {
		return fmt.Errorf("--file: %w", err)
	}
	return nil
}

func (c *ctl) publishCommand() *cobra.Command {
	var m messageFlags
	publish := command("publish TOPIC [PAYLOAD]", "Publish a message", func(_ *cobra.Command, args []string) error {
		if err := m.complete(c, args); err != nil {
			return err
		}
		return show(c, request{method: http.MethodPost, path: "/publish", body: compose(m.Publication).raw}, func(p *page, r api.Published) {
			p.line("published %s to %s%s%s", size(r.Bytes), name(m.Topic), when(!r.Matched, "; no subscription matched"),
				when(m.Retain && !r.Retained && r.Bytes > 0, "; not retained, because of retained.topics or a retained cap"))
		})
	})
	m.addTo(publish, "never")
	publish.Flags().BoolVar(&m.Retain, "retain", false, "make it the topic's retained value")
	return publish
}

func (c *ctl) publishBatchCommand() *cobra.Command {
	batch := command("publish-batch FILE", "Publish a JSON list of messages in order; - is standard input", func(_ *cobra.Command, args []string) error {
		list, err := c.readPayload(args[0])
		if err != nil {
			return err
		}
		// The broker decodes it. Before the bracket there may be a byte-order mark, and the zeros of UTF-16.
		if start := bytes.IndexAny(list, "[{"); start < 0 || list[start] != '[' {
			return wrongCall(`%s is not a JSON list such as [{"topic": "a", "text": "b"}]`, args[0])
		}
		return show(c, request{method: http.MethodPost, path: "/publish", body: list}, func(p *page, r api.PublishedBatch) {
			unmatched := 0
			for _, m := range r.Messages {
				if !m.Matched {
					unmatched++
				}
			}
			p.line("published %s of the list%s", number(r.Accepted), when(unmatched > 0, "; no subscription matched "+number(unmatched)))
		})
	})
	batch.ValidArgsFunction = nil // a file
	return batch
}

func (c *ctl) requestCommand() *cobra.Command {
	var m messageFlags
	var responder string
	var raw bool
	ask := command("request TOPIC [PAYLOAD]", "Publish a message, and print the reply", func(_ *cobra.Command, args []string) error {
		if raw && c.json {
			return wrongCall("give --raw or --json, not both")
		}
		if err := m.complete(c, args); err != nil {
			return err
		}
		body := api.Request{Publication: m.Publication, Responder: responder}
		if c.timeoutGiven() { // it is the broker's to keep, and to say that no reply came
			body.Timeout = api.Interval(c.timeout.String())
			c.timeout += time.Minute
		}
		answer, err := fetch[api.Reply](c, request{method: http.MethodPost, path: "/request", body: compose(body).raw})
		if err != nil {
			return err
		}
		payload := api.Payload{Text: answer.value.Text, Base64: answer.value.Base64}
		if raw {
			_, err = c.Stdout.Write(payload.Content())
			return err
		}
		return present(c, answer, func(p *page, _ api.Reply) { p.payload("", payload) })
	})
	ask.Long = ask.Short + ". --timeout is how long to wait for it, by default 10s."
	m.addTo(ask, "the timeout")
	ask.Flags().StringVar(&responder, "responder", "", "take a reply only from this client `ID`")
	ask.Flags().BoolVar(&raw, "raw", false, "write the bare payload, unescaped, for a pipe or a file")
	suggest(ask, "responder")
	return ask
}
