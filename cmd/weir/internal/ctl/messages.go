package ctl

import (
	"cmp"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
)

// retainedPage is a page whose values keep their JSON.
type retainedPage struct {
	Values []verbatim[api.Retained] `json:"values"`
	api.RetainedPage
}

func (c *ctl) retainedListCommand() *cobra.Command {
	list := command("list [FILTER]", "List retained values, with the start of each payload", nil)
	wanted := addLimit(list)
	list.RunE = func(_ *cobra.Command, args []string) error {
		limit, err := wanted()
		if err != nil {
			return err
		}
		all, err := c.listRetained(strings.Join(args, ""), limit)
		if err == nil {
			err = present(c, compose(all), (*page).retainedValues)
		}
		if err == nil && !c.json && all.NextAfter != "" {
			c.remark("there are more; --limit or --all shows them")
		}
		return err
	}
	return list
}

func (c *ctl) listRetained(filter string, limit int) (retainedPage, error) {
	all := retainedPage{Values: []verbatim[api.Retained]{}}
	for {
		next, err := fetch[retainedPage](c, request{path: "/retained",
			query: query("filter", filter, "after", all.NextAfter, "limit", strconv.Itoa(min(limit-len(all.Values), api.MaxRetainedPage)))})
		all.Values, all.NextAfter = append(all.Values, next.value.Values...), next.value.NextAfter
		if err != nil || all.NextAfter == "" || len(all.Values) >= limit {
			return all, err
		}
	}
}

func (p *page) retainedValues(list retainedPage) {
	if len(list.Values) == 0 {
		p.line("no retained values")
		return
	}
	t := newTable("lrrl", "TOPIC", "QOS", "SIZE", "PAYLOAD")
	for _, item := range list.Values {
		v := item.value
		t.add(name(v.Topic), number(v.QoS), size(v.Payload.Bytes), preview(v.Payload, previewColumns))
	}
	p.table("", t)
	for _, item := range list.Values {
		if v := item.value; v.Withheld {
			p.line("withheld, since its publisher may no longer write it: %s", name(v.Topic))
		}
	}
}

func (c *ctl) retainedGetCommand() *cobra.Command {
	var raw bool
	get := command("get TOPIC", "Show a topic's retained value", func(_ *cobra.Command, args []string) error {
		r := request{path: "/retained/value", query: query("topic", args[0])}
		switch {
		case !raw:
			return show(c, r, (*page).retainedValue)
		case c.json:
			return wrongCall("give --raw or --json, not both")
		}
		answer, err := fetch[api.Retained](c, r)
		if err == nil && answer.value.Payload.Hidden {
			err = errors.New("a payload needs a token with the role operate")
		}
		if err == nil {
			_, err = c.Stdout.Write(answer.value.Payload.Content())
		}
		return err
	})
	get.Flags().BoolVar(&raw, "raw", false, "write the bare payload, unescaped, for a pipe or a file")
	get.ValidArgsFunction = first(c.completeRetainedTopic)
	return get
}

func (p *page) retainedValue(v api.Retained) {
	t := newTable("ll")
	t.field("Topic", name(v.Topic))
	t.field("QoS", number(v.QoS))
	t.field("Size", size(v.Payload.Bytes))
	t.field("Payload", when(v.Payload.Hidden, hidden))
	t.field("Expires", p.until("", v.ExpiresAt))
	if from := v.Publisher; from != nil {
		t.field("Publisher", name(from.ClientID)+when(from.User != "", ", user "+name(from.User)))
	}
	t.field("Withheld", when(v.Withheld, "its publisher may no longer write it (retained.check_source)"))
	t.field("Content type", v.ContentType)
	t.field("Response topic", when(v.ResponseTopic != "", name(v.ResponseTopic)))
	for _, property := range v.UserProperties {
		t.field("User property", name(property.Name)+" = "+name(property.Value))
	}
	p.table("", t)
	p.WriteString("\n")
	p.payload("  ", v.Payload) // indented, so that it cannot pass for a field
}

func (p *page) payload(indent string, whole api.Payload) {
	for line := range strings.Lines(textOf(whole) + hex.Dump(whole.Base64)) {
		p.line("%s%s", indent, strings.TrimSuffix(line, "\n"))
	}
}

func (c *ctl) retainedDeleteCommand() *cobra.Command {
	var filter string
	var dryRun bool
	remove := command("delete [TOPIC]", "Delete a topic's retained value, or all that match a filter", func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 && filter == "":
			return wrongCall("a TOPIC is needed, or --filter")
		case len(args) == 0:
			r := request{method: http.MethodDelete, path: "/retained", query: query("filter", filter, "dry_run", when(dryRun, "true")), slow: true}
			return show(c, r, (*page).deletedValues)
		case filter != "" || dryRun:
			return wrongCall("--filter and --dry-run are for many values, and do not go with a TOPIC")
		}
		return show(c, request{method: http.MethodDelete, path: "/retained/value", query: query("topic", args[0])}, func(p *page, _ api.DeletedValue) {
			p.line("deleted the retained value of %s", name(args[0]))
		})
	})
	remove.Example = "  weir ctl retained delete site/state\n  weir ctl retained delete --filter 'fleet/dev-3/#' --dry-run"
	remove.Flags().StringVar(&filter, "filter", "", "delete every value whose topic matches `FILTER`")
	remove.Flags().BoolVar(&dryRun, "dry-run", false, "only say what --filter would delete")
	suggest(remove, "filter")
	remove.ValidArgsFunction = first(c.completeRetainedTopic)
	return remove
}

func (p *page) deletedValues(d api.DeletedValues) {
	for _, topic := range d.Topics {
		p.line("%s", name(topic))
	}
	if more := d.Values - len(d.Topics); more > 0 {
		p.line("... and %s more", number(more))
	}
	p.line("%s %s (%s)", cmp.Or(when(d.DryRun, "would delete"), "deleted"), counted(d.Values, "retained value"), size(d.Bytes))
}

func (c *ctl) readPayload(path string) ([]byte, error) {
	source := c.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, codec.MaxPacketSize+1))
	if len(content) > codec.MaxPacketSize {
		return nil, wrongCall("it is larger than MQTT's largest packet, %s", size(codec.MaxPacketSize))
	}
	return content, err
}
