package admin

import (
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/operator"
)

// cursor reads where a page of a queue begins.
func (r *request) cursor() (from operator.Cursor) {
	var err error
	if after := r.query.Get("after"); after != "" {
		from, err = operator.ParseCursor(after)
	}
	if err != nil {
		r.wrong("after", "is not valid: "+err.Error())
	}
	return from
}

func (a *service) queue(r *request) error {
	limit, from := r.number("limit", defaultPage, 1, api.MaxQueuePage), r.cursor()
	if r.err != nil {
		return r.err
	}
	page, err := a.Operator.Peek(r.clientID(), from, limit)
	if err != nil {
		return aboutSession(r, err)
	}
	return answer(r, page)
}

func (a *service) groups(r *request) error {
	order := api.Order(r.choice("sort", "bytes", "messages", "oldest", "id"))
	limit, offset := r.number("limit", defaultPage, 1, api.MaxGroupPage), r.number("offset", 0, 0, maxOffset)
	if r.err != nil {
		return r.err
	}
	page, err := a.Whole.Groups(r.Context(), order, offset, limit)
	if err != nil {
		return err
	}
	r.warnIfIncomplete(page.Incomplete)
	return answer(r, page)
}
