package sdk

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/transport"
)

// A tracedRig has otelhttp above the transport, below it, or both.
type tracedRig struct {
	*rig
	top   http.RoundTripper
	spans *tracetest.SpanRecorder
}

type placement struct{ above, below bool }

var placements = []placement{{above: true}, {below: true}, {above: true, below: true}}

func newTracedRig(t *testing.T, p fakeapi.Protocol, h http.Handler, at placement) tracedRig {
	r := tracedRig{rig: newRig(t, p, h, transport.LLM()), spans: tracetest.NewSpanRecorder()}
	opts := []otelhttp.Option{
		otelhttp.WithTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(r.spans))),
		otelhttp.WithPropagators(propagation.TraceContext{}),
	}
	if at.below {
		r.rt = must(spanPerAttempt(r.Transport, transport.LLM(), opts...))
	}
	if r.top = r.rt; at.above {
		r.top = spanPerCall(r.rt, opts...)
	}
	return r
}

func (r tracedRig) recipe() dial {
	d := r.rig.recipe()
	d.rt = r.top
	return d
}

func TestOtelhttpSeesCallsFromAboveAndAttemptsFromBelow(t *testing.T) {
	inBothWays(t, func(t *testing.T, p fakeapi.Protocol, connect connect, ask way) {
		for at, want := range map[placement]struct{ spans, failed, children int }{
			{above: true}:              {spans: 1},
			{below: true}:              {spans: 3, failed: 2},
			{above: true, below: true}: {spans: 4, failed: 2, children: 3},
		} {
			r := newTracedRig(t, p, &fakeapi.LLM{Faults: fakeapi.Sequence(fakeapi.Overloaded, fakeapi.Reset)}, at)
			wantCompletion(t, connect(r.recipe()), ask)

			got := struct{ spans, failed, children int }{spans: len(r.spans.Ended())}
			for _, span := range r.spans.Ended() {
				got.children += span.ChildSpanCount()
				if span.Status().Code == codes.Error {
					got.failed++
				}
			}
			if got != want || len(r.spans.Started()) != want.spans {
				t.Fatalf("%+v: %d spans began and %+v ended, want %+v", at, len(r.spans.Started()), got, want)
			}
			innermost := r.spans.Started()[max(want.spans-3, 0):] // one for each attempt, or the call's
			for i, req := range r.wantRequests(3) {
				id := innermost[i%len(innermost)].SpanContext().SpanID().String()
				if header := req.Header.Get("Traceparent"); !strings.Contains(header, id) {
					t.Errorf("%+v: traceparent is %q, want span %s", at, header, id)
				}
			}
		}
	})
}

func TestAStreamPassesThroughOtelhttp(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		for _, at := range placements {
			step := make(chan struct{})
			r := newTracedRig(t, p, &fakeapi.LLM{Step: step}, at)
			r.wantLockstep(connect(r.recipe()), step)
		}
	})
}

func TestTheProofOfNotSentSurvivesOtelhttp(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		for _, at := range placements {
			r := newTracedRig(t, p, new(fakeapi.LLM), at)
			r.Down()
			if err := connect(r.recipe()).createBatch(context.Background()); !errors.Is(err, transport.ErrNotSent) {
				t.Errorf("%+v: got %v, want ErrNotSent", at, err)
			}
			equal(t, "attempts", r.attempts(), 3)
		}
	})
}
