package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func (c *ctl) traceCommand() *cobra.Command {
	var client, filter, duration string
	trace := command("trace", "Follow the packets and drops of one client or topic filter, live", func(command *cobra.Command, _ []string) error {
		if client == "" && filter == "" {
			return wrongCall("--client ID or --filter FILTER is needed")
		}
		response, err := c.open(command.Context(), request{path: "/trace", query: query("client_id", client, "filter", filter, "duration", duration), slow: true})
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		for events := json.NewDecoder(response.Body); ; {
			var next verbatim[api.Event]
			if err := events.Decode(&next); err != nil {
				return fmt.Errorf("the trace was cut short: %w", c.explainFailure(err))
			}
			if err := present(c, next, (*page).event); err != nil || next.value.Kind == "ended" {
				return err
			}
		}
	})
	trace.Flags().StringVar(&client, "client", "", "follow the client with this `ID`")
	trace.Flags().StringVar(&filter, "filter", "", "follow the messages that match `FILTER`")
	trace.Flags().StringVar(&duration, "for", "1m", "end after `TIME`, which is an hour at most")
	completeFlag(trace, "client", c.completeClientID)
	suggest(trace, "filter")
	suggest(trace, "for", "10s", "1m", "10m", "1h")
	return trace
}

func (p *page) event(e api.Event) {
	var parts []string
	add := func(condition bool, text string) {
		if condition {
			parts = append(parts, text)
		}
	}
	add(e.Node != "", "["+e.Node+"]")
	add(e.ClientID != "", name(e.ClientID))
	add(e.Packet != "", e.Packet)
	add(e.Topic != "", name(e.Topic))
	add(e.PacketID != 0, fmt.Sprint("id=", e.PacketID))
	if e.QoS != nil {
		add(true, fmt.Sprint("qos=", *e.QoS))
	}
	add(e.Retain, "retain")
	add(e.Duplicate, "dup")
	add(e.Detail != "", e.Detail)
	if e.Payload != nil {
		add(true, size(e.Payload.Bytes)+": "+cmp.Or(preview(*e.Payload, previewColumns), "(empty)"))
	}
	p.line("%s  %-12s  %s", e.At.Local().Format("15:04:05.000"), e.Kind, strings.Join(parts, "  "))
}
