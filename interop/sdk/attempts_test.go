package sdk

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
)

// These tests leave the SDKs' own retries on: three of theirs over three of ours would make nine.

func TestHTTPErrorsTakeThreeAttempts(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		for _, fault := range []fakeapi.Fault{fakeapi.RateLimited, fakeapi.Overloaded, fakeapi.ServerError} {
			for _, ask := range []way{model.chat, streamed} {
				r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fault)})
				if _, err := ask(connect(r.defaults()), context.Background()); statusOf(err) == 0 {
					t.Errorf("%s: got %v, want the provider's error", fault, err)
				}
				r.wantRequests(3)
			}
		}
	})
}

func TestABadRequestTakesOneAttempt(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.BadRequest)})
		_, err := connect(r.defaults()).chat(context.Background())
		equal(t, "status", statusOf(err), http.StatusBadRequest)
		r.wantRequests(1)
		equal(t, "failures", r.failures(), 0)
	})
}

// The preset leaves this retry to the SDK, which is one reason for the recipe to switch its off.
func TestOnlyOpenAIsOwnRetriesRepeatABatch(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		r := newRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.ServerError)}, tolerant())
		_ = connectAnthropic(r.defaults()).createBatch(context.Background())
		r.wantRequests(1)
		_ = connectOpenAI(r.defaults()).createBatch(context.Background())
		r.wantRequests(1 + 3)
	})
}

// tolerant keeps the breaker out of a count of attempts.
func tolerant() transport.Config {
	cfg := transport.LLM()
	cfg.Breaker.ConsecutiveFailures = 100
	return cfg
}

func TestBrokenConnectionsTakeFiveAttempts(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		r := newRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.Reset)}, tolerant())
		_, err := connect(r.defaults()).chat(context.Background())
		if err == nil || errors.Is(err, transport.ErrNotSent) {
			t.Errorf("got %v, want an error that is not ErrNotSent", err)
		}
		r.wantRequests(5)
		equal(t, "tokens spent", r.stats().Retry.Retries, 4)
	})
}

func TestRefusedConnectionsTakeFiveAttempts(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		r := newRig(t, p, new(fakeapi.LLM), tolerant())
		r.Down()
		if _, err := connect(r.defaults()).chat(context.Background()); err == nil {
			t.Error("the call succeeded")
		}
		equal(t, "attempts", r.attempts(), 5)
	})
}

func TestASpentBudgetStopsTheSDKsRetriesToo(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		cfg := transport.LLM()
		cfg.Retry.Reserve = retrybudget.NoReserve
		r := newRig(t, p, &fakeapi.LLM{Faults: fakeapi.Sequence(fakeapi.ServerError, fakeapi.Reset)}, cfg)
		m := connect(r.defaults())

		_, err := m.chat(context.Background())
		equal(t, "status", statusOf(err), http.StatusInternalServerError)
		r.wantRequests(1)

		// An error cannot tell the SDK to stop, so its retries are refused one by one.
		_, err = m.chat(context.Background())
		if !errors.Is(err, retrybudget.ErrExhausted) || errors.Is(err, transport.ErrNotSent) {
			t.Errorf("got %v, want ErrExhausted and not ErrNotSent", err)
		}
		r.wantRequests(2)
	})
}

func TestARefusedRetryLeavesTheCallerTheProvidersError(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		cfg := transport.LLM()
		cfg.Breaker = breaker.Config{ConsecutiveFailures: 1, MinOpen: time.Hour}
		r := newRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.ServerError)}, cfg)
		if _, err := connect(r.defaults()).chat(context.Background()); statusOf(err) != http.StatusInternalServerError {
			t.Errorf("got %v, want the 500", err)
		}
		r.wantRequests(1)
	})
}

// Left to themselves, the SDKs sleep into the deadline and report only that.
func TestAWaitBeyondTheDeadlineReturnsThe429(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		for _, wait := range []time.Duration{2 * patience, time.Hour} {
			r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.RateLimited), RetryAfter: wait})
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			if _, err := connect(r.defaults()).chat(ctx); statusOf(err) != http.StatusTooManyRequests {
				t.Fatalf("a wait of %v: got %v, want the 429", wait, err)
			}
			r.wantRequests(1)
		}
	})
}
