package ctl

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func (c *ctl) clusterCommand(group Group) *cobra.Command {
	return group("cluster", "Show a cluster's nodes, drain one or remove one", c.clusterStatusCommand(), c.drainCommand(), c.removeNodeCommand())
}

func (c *ctl) clusterStatusCommand() *cobra.Command {
	return command("status", "Show the nodes as the one that is asked sees them; fail if it has no majority", func(*cobra.Command, []string) error {
		answer, err := fetch[api.Cluster](c, request{path: "/cluster"})
		if err == nil {
			err = present(c, answer, (*page).cluster)
		}
		if err == nil && !answer.value.Majority {
			return errors.New("this node cannot reach a majority of its cluster")
		}
		return err
	})
}

func (p *page) cluster(c api.Cluster) {
	p.now = c.Now
	t := newTable("ll")
	t.field("Asked", c.Node)
	if c.Majority {
		t.field("Majority", "yes")
	} else {
		t.field("Majority", "NO", cmp.Or(p.since("no commit for ", c.LastCommitAt), "no commit yet"), "so the rest may be out of date")
	}
	t.field("Leader", cmp.Or(c.Leader, "none"))
	t.field("Steward", cmp.Or(c.Steward, "none"))
	p.table("", t)
	t = newTable("lllrl", "NODE", "STATE", "VOTER", "LAG", "DIFFERING SETTINGS")
	for _, n := range c.Nodes {
		state := strings.ReplaceAll(string(n.State), "_", " ") + p.since(" for ", n.SilentSince)
		t.add(n.Name, join(state, when(n.Draining && n.State != api.NodeDraining, "draining")), cmp.Or(when(n.Voter, "yes"), "no"),
			cmp.Or(when(n.InService, size(n.LagBytes)), none), cmp.Or(join(n.DifferingSettings...), none))
	}
	p.WriteString("\n")
	p.table("", t)
}

func (c *ctl) drainCommand() *cobra.Command {
	drain := command("drain", "Send the clients of the node that is asked to the others, until it is started again", nil)
	drain.Example = "  weir ctl cluster drain --admin 10.0.0.2:9883"
	force := drain.Flags().Bool("force", false, "drain it even if no other node is ready")
	after := drain.Flags().Duration("after", 0, "first wait this `TIME`, for a load balancer to stop sending clients here")
	suggest(drain, "after")
	drain.RunE = func(*cobra.Command, []string) error {
		if *after < 0 {
			return wrongCall("--after must not be negative")
		}
		time.Sleep(*after)
		r := request{method: http.MethodPost, path: "/cluster/drain", query: query("force", when(*force, "true"))}
		return show(c, r, func(p *page, d api.Drained) {
			p.line("drained the node %s, and closed %s; it admits clients once it is started again", d.Node, counted(d.Disconnected, "connection"))
			p.line("ready: %s", cmp.Or(join(d.Ready...), "no node"))
		})
	}
	return drain
}

func (c *ctl) removeNodeCommand() *cobra.Command {
	remove := command("remove NAME", "Take a node out of the cluster for good", func(_ *cobra.Command, args []string) error {
		return show(c, request{method: http.MethodDelete, path: "/cluster/nodes/" + url.PathEscape(args[0])}, func(p *page, r api.RemovedNode) {
			p.line("removed the node %s", r.Name)
		})
	})
	remove.ValidArgsFunction = first(c.completeNode)
	return remove
}

func (c *ctl) completeNode(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
	c.timeout = completionTimeout
	answer, _ := fetch[api.Cluster](c, request{path: "/cluster"}) // no cluster, no offers
	for _, n := range answer.value.Nodes {
		offers = offer(offers, n.Name, typed)
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}
