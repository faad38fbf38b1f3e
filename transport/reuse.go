package transport

import (
	"io"
	"net/http"

	"github.com/weir/weir/guard"
)

// A reusable is an exchange that serves another call once a short answer has been read: see
// [guard.Lender]. The caller may hold on to a body for ever, so that is a small value of its own.
type reusable struct {
	exchange
	lender guard.Lender
	bodies []lentBody // allocated together, each to be used once
}

// maxBodies bounds how many closed bodies an open one can keep from being collected.
const maxBodies = 16

func (t *Transport) newExchange(req *http.Request) *exchange {
	r, ok := t.spare.Get().(*reusable)
	if !ok {
		r = new(reusable)
	}
	r.t, r.req, r.reusable = t, req, r
	return &r.exchange
}

// isReusable reports whether x has a short answer, and no timer, reader or hook can know of it.
func (x *exchange) isReusable() bool {
	return x.reusable != nil && x.Verdict() == Success && x.rest == guard.RestShort && !x.HasOwnContext() &&
		x.answer == nil && x.upload == nil && x.spread == nil && x.cfg.Classify == nil && x.cfg.Judge == nil
}

func (r *reusable) lend() *lentBody {
	if n := len(r.bodies); n == cap(r.bodies) {
		r.bodies = make([]lentBody, 0, min(2*n+1, maxBodies))
	}
	r.bodies = r.bodies[:len(r.bodies)+1]
	b := &r.bodies[len(r.bodies)-1]
	b.src, b.from, b.loan = r.src, r, r.lender.Lend(r.t.guard, &r.Attempt)
	return b
}

// A lentBody is a [body] that touches its exchange only as the loan allows.
type lentBody struct {
	src  io.ReadCloser
	from *reusable
	loan guard.Loan
}

func (b *lentBody) Read(p []byte) (int, error) {
	n, err := b.src.Read(p)
	switch r := b.from; {
	case err == nil:
	case err == io.EOF: //nolint:errorlint // as io.Reader has it
		b.end()
	case r.lender.Keep(b.loan):
		err = r.stoppedReading(err)
	default:
		err = r.Sent(err) // which reads nothing of the exchange
	}
	return n, err
}

func (b *lentBody) Close() error {
	b.end() // first, as in body.Close
	return b.src.Close()
}

func (b *lentBody) end() {
	if r := b.from; r.lender.End(b.loan) {
		t := r.t
		r.exchange = exchange{}
		t.spare.Put(r)
	}
}
