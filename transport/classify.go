package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/weir/weir/internal/hint"
)

// judge gives the attempt its verdict, and tells the stages.
func (c *call) judge(a *attempt) {
	if a.Err != nil {
		a.Verdict = c.classifyError(a)
	} else {
		a.hint = c.readHint()
		a.Verdict = c.classifyResponse(a)
	}
	if classify := c.dep.cfg.Classify; classify != nil {
		if a.Verdict = classify(a.Attempt); a.Verdict >= numVerdicts {
			panic(fmt.Sprintf("transport: Config.Classify returned %v, which is not a verdict", a.Verdict))
		}
	}
	c.verdict, a.endsSoon = a.Verdict, c.endsSoon(a)
	c.dep.counts.attempts[a.Verdict].Add(1)

	// The pacer goes first, so that a call woken by the others already finds the pause.
	c.tellPacer(a)
	c.tellBreaker(a)
	c.tellLimiter(a)
	c.tellBudget(a)
}

func (c *call) readHint() hint.Hint {
	status, header := c.resp.StatusCode, c.resp.Header
	if status < http.StatusBadRequest {
		return hint.Hint{}
	}
	var start []byte
	if hint.NeedsBody(status, header) {
		start = c.readAhead()
	}
	return hint.Parse(status, header, start, time.Now())
}

func (c *call) classifyResponse(a *attempt) Verdict {
	switch a.hint.Kind {
	case hint.QuotaSpent, hint.Replayed:
		return Permanent
	case hint.LockConflict:
		return Conflict
	case hint.RateLimited:
		return Throttled
	}
	switch status := a.Response.StatusCode; {
	case status < http.StatusBadRequest:
		return Success
	case status == http.StatusConflict && a.repeat && hasIdempotencyKey(c.req):
		return Conflict // our own earlier attempt is still running
	case status == http.StatusNotImplemented, status == http.StatusHTTPVersionNotSupported:
		return Declined
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return Failed
	default:
		return Declined
	}
}

// classifyError asks the context who gave up, never the error: a dial timeout matches
// context.DeadlineExceeded, and a caller's own cause need not match anything.
func (c *call) classifyError(a *attempt) Verdict {
	onWire := c.upload.dependencyTime(a.Latency)
	switch {
	case c.gaveUp() && (!c.expired() || !c.dep.hadFairChance(onWire)):
		return Canceled
	case c.upload.failed(), isMisconfigured(a.Err), isMalformed(c.req):
		return Invalid
	case errors.Is(a.Err, ErrAttemptTimeout) && onWire < a.Latency/2:
		return Invalid // the time went on waiting for the caller's body
	case a.neverSent:
		return Unreachable
	default:
		return Failed
	}
}

// isMisconfigured reports whether err comes of an address or a TLS setup that cannot work.
func isMisconfigured(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return true // a TLS alert, such as for our client certificate
	}
	return wraps[*tls.CertificateVerificationError](err) || wraps[tls.RecordHeaderError](err) ||
		wraps[x509.UnknownAuthorityError](err) || wraps[x509.HostnameError](err) ||
		wraps[x509.CertificateInvalidError](err) || wraps[*net.AddrError](err)
}

func wraps[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
