package acl

import (
	"fmt"
	"strings"

	"github.com/weirmq/weir/codec"
)

// Rule is a rule that comes from no file: a role's, a token's or a service's. It is a pattern, in
// which %u is the user and %c the client id.
type Rule struct {
	// Access is read, write, readwrite or deny.
	Access string
	Filter string
}

// Check returns what is wrong with the rule, beginning with the name of the field.
func (r Rule) Check() error {
	if _, known := accessWords[r.Access]; !known {
		return fmt.Errorf("access: %.40q is not read, write, readwrite or deny", r.Access)
	}
	if isShare(r.Filter) {
		return fmt.Errorf("filter: %.80q would have no effect, since a shared subscription gets the topics that its client may read", r.Filter)
	}
	if err := codec.CheckFilter([]byte(r.Filter)); err != nil {
		return fmt.Errorf("filter: %.80q is not a topic filter: %w", r.Filter, err)
	}
	if strings.TrimSpace(r.Filter) != r.Filter {
		return fmt.Errorf("filter: %.80q has a blank at one end", r.Filter)
	}
	return nil
}
