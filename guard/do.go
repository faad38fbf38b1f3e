package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/breaker"
)

// Do runs fn as a call to the dependency with the given key, and returns what its last attempt did.
//
// Timeouts and network errors count as overload, and any other error is an ordinary answer. To say
// otherwise, fn marks its error: see [MarkOverloaded]. It runs once, unless the mark says that the
// dependency did not act, or [WithRepeatable] that acting twice does no harm.
//
// A call that a stage turns away gets a [*RefusedError]. The context given to fn may end as Do
// returns, so fn must finish all that it does with it.
func Do[T any](ctx context.Context, g *Guard, dependency string, fn func(context.Context) (T, error)) (T, error) {
	var c Call
	var zero T
	if err := c.Begin(ctx); err != nil {
		return zero, c.Prove(err)
	}
	if g == nil || fn == nil {
		return zero, c.Prove(errors.New("guard: Do was given a nil guard or function"))
	}
	if c.Dependency == "" || dependency != "" {
		c.Dependency = dependency // a key in ctx may be meant for a call that this one is part of
	}
	c.Route.Name = c.opts.route
	last, err := g.Run(&c, &function[T]{fn: fn})
	f := last.(*function[T])
	defer f.Cancel(nil)
	if f.End(nil); err != nil {
		return zero, c.Prove(err)
	}
	return f.value, c.Prove(f.err)
}

// A function is the sender of [Do].
type function[T any] struct {
	Attempt
	fn    func(context.Context) (T, error)
	ctx   enclosing
	value T
	err   error
}

func (f *function[T]) Send() Result {
	f.ctx = f.enclose()
	if f.value, f.err = f.fn(&f.ctx); f.err == nil {
		return Result{Verdict: Success, Rest: RestShort}
	}
	m, isMarked := errors.AsType[*mark](f.err)
	timedOut := f.StopTimeout() != nil && !isMarked
	if timedOut && !errors.Is(f.err, ErrAttemptTimeout) {
		f.err = fmt.Errorf("%w: %w", ErrAttemptTimeout, f.err)
	}
	r := Result{Err: f.err, NotSent: isMarked && m.verdict == Unreachable}
	switch {
	case f.Excused(time.Since(f.Started())):
		r.Verdict = Canceled
	case isMarked:
		r.Verdict, r.Wait = m.verdict, m.wait
	case timedOut, f.GaveUp():
		r.Verdict = Failed // a driver's word for giving up need not look like a timeout
	default:
		r.Verdict = verdictOf(f.err)
	}
	return r
}

func verdictOf(err error) Verdict {
	if _, nested := errors.AsType[*RefusedError](err); nested {
		return Invalid // some other call was refused, which says nothing about this dependency
	}
	switch breaker.Classify(err) {
	case breaker.Success:
		return Declined
	case breaker.Ignored:
		return Canceled
	default:
		return Failed
	}
}

func (f *function[T]) Next() Sender   { return &function[T]{fn: f.fn} }
func (*function[T]) Prepare() error   { return nil }
func (*function[T]) Decided(Decision) {}
func (*function[T]) Discard()         {}
func (*function[T]) Race() bool       { return true }
