package acl

import (
	"cmp"
	"slices"
	"strings"
)

// Source is a part of what a subscription may read: the topics that Filter matches and
// none of Denied does.
type Source struct {
	Filter string
	// Denied is sorted. Each of its filters overlaps Filter.
	Denied []string
}

// AsksProgram reports that Sources cannot speak for the policy, and may have topics that
// CanRead refuses. That is so if a program's Receive check has a say, and under a mount that
// ends within a level, since no filter matches the levels that begin with some text. p may
// be nil.
func (p *Policy) AsksProgram() bool {
	switch {
	case p == nil:
		return false
	case p.checked != nil:
		return p.checked.Receive != nil || p.checked.file.AsksProgram()
	case p.mounted != nil:
		return !strings.HasSuffix(p.mounted.prefix, "/") || p.mounted.inner.AsksProgram()
	}
	return false
}

// Sources returns what a subscription may read, in a form that needs no policy: unless
// AsksProgram, a topic matches the filter and may be read exactly if it belongs to a Source.
// They are sorted by filter and may overlap, but none is empty or lies within another. If
// all may be read there is one, with the filter itself. p may be nil.
func (p *Policy) Sources(filter string) []Source {
	narrowed := filter
	var denied []string
	for p != nil && (p.checked != nil || p.mounted != nil) {
		if p.checked != nil {
			p = p.checked.file
			continue
		}
		// The mount "a/" is "a/#" without "a" and "a/".
		prefix := p.mounted.prefix
		parent := prefix[:strings.LastIndexByte(prefix, '/')+1]
		narrowed = intersect(narrowed, parent+"#")
		if !mayBeginWith(narrowed, prefix) {
			return nil
		}
		denied = append(denied, prefix, strings.TrimSuffix(parent, "/"))
		p = p.mounted.inner
	}
	var sources []Source
	if p == nil {
		sources = appendSources(nil, []string{narrowed}, denied)
	} else {
		sources = p.fileSources(narrowed, denied)
	}
	if readsAll(sources, filter) {
		return []Source{{Filter: filter}}
	}
	return withoutSubsumed(sources)
}

// mayBeginWith reports that a filter agrees with a prefix up to its first wildcard.
func mayBeginWith(filter, prefix string) bool {
	wildcard := strings.IndexAny(filter, "+#")
	return strings.HasPrefix(filter, prefix) || wildcard >= 0 && strings.HasPrefix(prefix, filter[:wildcard])
}

// fileSources applies a file's rules in their order of precedence.
func (p *Policy) fileSources(filter string, denied []string) []Source {
	ownGrants, ownDenials := readRules(p.own, filter)
	denied = append(denied, ownDenials...)
	sources := appendSources(nil, ownGrants, denied)

	grants, denials := readRules(p.patterns, filter)
	overruling := newFilterSet(ownGrants)
	for _, denial := range denials {
		if !overruling.covers(intersect(denial, filter)) {
			denied = append(denied, denial)
		}
	}
	return appendSources(sources, grants, denied)
}

// readRules returns the parts of a filter that rules grant, and the denials that overlap it.
func readRules(rules []rule, filter string) (grants, denials []string) {
	for _, r := range rules {
		if r.access == write {
			continue
		}
		switch common := intersect(r.filter, filter); {
		case common == "":
		case r.access == deny:
			denials = append(denials, r.filter)
		default:
			grants = append(grants, common)
		}
	}
	slices.Sort(grants)
	return slices.Compact(grants), denials
}

// appendSources appends a Source for each grant of which the denials leave something.
func appendSources(sources []Source, grants, denied []string) []Source {
	denials := newFilterSet(denied)
	for _, grant := range grants {
		if !denials.covers(grant) {
			sources = append(sources, Source{grant, denials.overlapping(grant)})
		}
	}
	return sources
}

func readsAll(sources []Source, filter string) bool {
	var whole []string
	for _, source := range sources {
		if source.Denied == nil {
			whole = append(whole, source.Filter)
		}
	}
	return slices.Contains(whole, filter) || newFilterSet(whole).covers(filter)
}

// withoutSubsumed sorts sources, and drops each that lies within another.
func withoutSubsumed(sources []Source) []Source {
	// Of two with the same filter, the one from the user's own grant has fewer denials.
	slices.SortStableFunc(sources, func(a, b Source) int { return cmp.Compare(a.Filter, b.Filter) })
	sources = slices.CompactFunc(sources, func(a, b Source) bool { return a.Filter == b.Filter })
	filters, kept := make([]string, len(sources)), make(map[string]Source, len(sources))
	for i, source := range sources {
		filters[i], kept[source.Filter] = source.Filter, source
	}
	all := newFilterSet(filters)
	return slices.DeleteFunc(sources, func(source Source) bool {
		for _, filter := range all.overlapping(example(source.Filter)) {
			if other, ok := kept[filter]; ok && filter != source.Filter && other.subsumes(source) {
				delete(kept, source.Filter)
				return true
			}
		}
		return false
	})
}

// subsumes reports that s has every topic of inner.
func (s Source) subsumes(inner Source) bool {
	if !newFilterSet([]string{s.Filter}).covers(inner.Filter) {
		return false
	}
	denials := newFilterSet(inner.Denied)
	return !slices.ContainsFunc(s.Denied, func(denial string) bool {
		common := intersect(denial, inner.Filter)
		return common != "" && !denials.covers(common)
	})
}

// Equal reports whether two sources are the same.
func (s Source) Equal(other Source) bool {
	return s.Filter == other.Filter && slices.Equal(s.Denied, other.Denied)
}

// Readable returns, sorted, filters that together match every topic of a filter that may be read, and no
// topic outside it. It is much quicker than Sources, since it leaves the denials aside. p may be nil.
func (p *Policy) Readable(filter string) []string {
	switch {
	case filter == "":
		return nil
	case p == nil:
		return []string{filter}
	case p.checked != nil:
		return p.checked.file.Readable(filter)
	case p.mounted != nil:
		prefix := p.mounted.prefix
		return p.mounted.inner.Readable(intersect(filter, prefix[:strings.LastIndexByte(prefix, '/')+1]+"#"))
	}
	own, _ := readRules(p.own, filter)
	grants, _ := readRules(p.patterns, filter)
	grants = append(grants, own...)
	slices.Sort(grants)
	return slices.Compact(grants)
}
