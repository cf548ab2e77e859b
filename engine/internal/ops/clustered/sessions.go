package clustered

import (
	"context"
	"slices"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/operator"
)

// ShownDeleted is how many names the answer to a deletion of many has.
const ShownDeleted = 1000

type sessionQuery struct {
	Selection operator.Selection
	Order     api.Order
	Most      int
}

func (b *Broker) ownSessions(_ context.Context, q sessionQuery) (api.SessionPage, error) {
	first, total, err := b.own.Operator.Sessions(q.Selection, q.Order.Compare, q.Most)
	return api.SessionPage{Sessions: first, Total: total}, err
}

// Sessions returns a page of the selected sessions. Any node may have all that come before it, so each sends as many.
func (b *Broker) Sessions(ctx context.Context, selection operator.Selection, order api.Order, offset, limit int) (page api.SessionPage, err error) {
	parts, lacks, err := b.sessions.gather(ctx, sessionQuery{selection, order, offset + limit})
	if err != nil {
		return page, err
	}
	first, total := parts[0].answer.Sessions, parts[0].answer.Total
	if b.own.Node != nil {
		first, total = mergeSessions(parts, order)
	}
	page = api.SessionPage{Sessions: first[min(offset, len(first)):min(offset+limit, len(first))], Total: total, Incomplete: lacks.String()}
	if offset+limit < total {
		page.NextOffset = offset + limit
	}
	return page, nil
}

// mergeSessions lists a session once, though it may have been on two nodes as each was asked.
func mergeSessions(parts []part[api.SessionPage], order api.Order) (all []api.Summary, total int) {
	all, seen := []api.Summary{}, make(map[string]bool)
	for _, p := range parts {
		total += p.answer.Total
		for _, s := range p.answer.Sessions {
			if seen[s.ClientID] {
				total--
				continue
			}
			s.Node, seen[s.ClientID] = p.node, true
			all = append(all, s)
		}
	}
	slices.SortFunc(all, order.Compare)
	return all, total
}

type deletionQuery struct {
	Selection operator.Selection
	DryRun    bool
}

func (b *Broker) ownDeletion(_ context.Context, q deletionQuery) (api.Deletion, error) {
	d := api.Deletion{DryRun: q.DryRun, ClientIDs: []string{}}
	err := b.own.Operator.DeleteAll(q.Selection, q.DryRun, func(s api.Summary) {
		d.Sessions, d.Messages, d.Bytes = d.Sessions+1, d.Messages+s.Messages(), d.Bytes+s.Bytes()
		if len(d.ClientIDs) < ShownDeleted {
			d.ClientIDs = append(d.ClientIDs, s.ClientID)
		}
	})
	return d, err
}

// DeleteSessions ends the selected sessions, or with dryRun only finds them.
func (b *Broker) DeleteSessions(ctx context.Context, selection operator.Selection, dryRun bool) (api.Deletion, error) {
	parts, lacks, err := b.deletion.gather(ctx, deletionQuery{selection, dryRun})
	if err != nil {
		return api.Deletion{}, err
	}
	d := parts[0].answer
	for _, p := range parts[1:] {
		d.Sessions, d.Messages, d.Bytes = d.Sessions+p.answer.Sessions, d.Messages+p.answer.Messages, d.Bytes+p.answer.Bytes
		d.ClientIDs = append(d.ClientIDs, p.answer.ClientIDs...)
	}
	slices.Sort(d.ClientIDs)
	d.ClientIDs, d.Incomplete = d.ClientIDs[:min(len(d.ClientIDs), ShownDeleted)], lacks.String()
	return d, nil
}

// KickUser closes a user's connections, as if they had been lost.
func (b *Broker) KickUser(ctx context.Context, user string) (api.KickedUser, error) {
	parts, lacks, err := b.kickUser.gather(ctx, user)
	kicked := api.KickedUser{User: user, Incomplete: lacks.String()}
	for _, p := range parts {
		kicked.Disconnected += p.answer
	}
	return kicked, err
}

// Groups returns a page of the shared groups.
func (b *Broker) Groups(ctx context.Context, order api.Order, offset, limit int) (page api.GroupPage, err error) {
	parts, lacks, err := b.groups.gather(ctx, struct{}{})
	if err != nil {
		return page, err
	}
	all := parts[0].answer
	for _, p := range parts[1:] {
		all = operator.AddGroups(all, p.answer)
	}
	slices.SortFunc(all, order.CompareGroups)
	page = api.GroupPage{Groups: all[min(offset, len(all)):min(offset+limit, len(all))], Total: len(all), Incomplete: lacks.String()}
	if offset+limit < len(all) {
		page.NextOffset = offset + limit
	}
	return page, nil
}

type disallowedQuery struct {
	Remove bool
	// Asker is the node that looks at the retained values, which all have.
	Asker string
}

func (b *Broker) ownDisallowed(_ context.Context, q disallowedQuery) (api.Disallowed, error) {
	return b.own.Operator.Disallowed(q.Remove, q.Asker == b.name)
}

// Disallowed is operator.Operator.Disallowed for all nodes.
func (b *Broker) Disallowed(ctx context.Context, remove bool) (api.Disallowed, error) {
	parts, lacks, err := b.disallowed.gather(ctx, disallowedQuery{remove, b.name})
	if len(parts) == 0 {
		return api.Disallowed{}, err
	}
	found := parts[0].answer
	for _, p := range parts[1:] {
		operator.AddDisallowed(&found, &p.answer)
	}
	found.Incomplete = lacks.String()
	return found, err
}
