package sdk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/transport"
)

// llmRig follows the recipe.
func llmRig(t *testing.T, p fakeapi.Protocol, llm *fakeapi.LLM) *rig {
	r := serve(t, p, llm)
	r.rt = must(llmTransport(r.Transport))
	return r
}

func TestA429IsWaitedOut(t *testing.T) {
	inBothWays(t, func(t *testing.T, p fakeapi.Protocol, connect connect, ask way) {
		r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Sequence(fakeapi.RateLimited), RetryAfter: time.Second})
		wantCompletion(t, connect(r.recipe()), ask)
		r.wantRetryAfter(time.Second)
		equal(t, "failures", r.failures(), 0)
		equal(t, "drops", r.stats().Limiter.Dropped, 0)
	})
}

func TestAnOverloadedGenerationIsSentAgainUnchanged(t *testing.T) {
	inBothWays(t, func(t *testing.T, p fakeapi.Protocol, connect connect, ask way) {
		r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Sequence(fakeapi.Overloaded, fakeapi.Reset)})
		wantCompletion(t, connect(r.recipe()), ask)
		requests := r.wantRequests(3)
		for _, req := range requests {
			if req.Body != requests[0].Body || !strings.Contains(req.Body, prompt) {
				t.Errorf("body %q differs from the first or lacks the prompt", req.Body)
			}
		}
		equal(t, "failures", r.failures(), 2)
	})
}

func TestAnOutageFailsFastAndEndsByItself(t *testing.T) {
	inBothWays(t, func(t *testing.T, p fakeapi.Protocol, connect connect, ask way) {
		r := llmRig(t, p, new(fakeapi.LLM))
		m := connect(r.recipe())
		r.Down()
		for calls := 1; ; calls++ {
			_, err := ask(m, context.Background())
			if !errors.Is(err, transport.ErrNotSent) {
				t.Fatalf("got %v, want ErrNotSent", err)
			}
			if errors.Is(err, breaker.ErrOpen) {
				break
			}
			if calls == 100 {
				t.Fatal("the breaker is still closed after 100 calls")
			}
		}
		r.wantRequests(0)

		r.Up()
		if !soon(func() bool { _, err := ask(m, context.Background()); return err == nil }) {
			t.Fatal("calls still fail after the outage")
		}
		wantCompletion(t, m, ask)
		equal(t, "breaker", r.stats().Breaker.State, breaker.Closed)
	})
}

func TestSpentCreditIsNotRetriedAndHoldsNobodyUp(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Sequence(fakeapi.CreditSpent)})
		_, err := connect(r.defaults()).chat(context.Background())
		equal(t, "status", statusOf(err), http.StatusTooManyRequests)
		r.wantRequests(1)
		equal(t, "pace", r.stats().Pace, ratelimit.PacerStats{})
		equal(t, "drops", r.stats().Limiter.Dropped, 0)
		equal(t, "failures", r.failures(), 0)
	})
}

func TestAPauseHoldsOnlyItsOwnAPIKey(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		cfg := transport.LLM()
		cfg.Mode = transport.FailFast
		r := newRig(t, p, &fakeapi.LLM{Faults: fakeapi.Sequence(fakeapi.RateLimited), RetryAfter: time.Hour}, cfg)
		m := connect(r.recipe())
		_, err := m.chat(context.Background())
		equal(t, "status", statusOf(err), http.StatusTooManyRequests)
		if _, err = m.chat(context.Background()); !errors.Is(err, ratelimit.ErrPaced) {
			t.Errorf("got %v, want ErrPaced", err)
		}

		other := r.recipe()
		other.key = "sk-other"
		wantCompletion(t, connect(other), model.chat)
		r.wantRequests(2)
	})
}

func TestCallsArePacedByTheirCost(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		cfg := transport.LLM()
		cfg.Pace.TokensPerMinute = 60_000
		r := newRig(t, p, new(fakeapi.LLM), cfg)
		m, start := connect(r.recipe()), time.Now()
		for range 3 {
			if _, err := m.chat(transport.WithCost(context.Background(), 500)); err != nil {
				t.Fatal(err)
			}
		}
		// The first two spend the burst of one second.
		if took := r.wantRequests(3)[2].Time.Sub(start); took < 500*time.Millisecond {
			t.Errorf("the third call arrived after %v, want at least 500ms", took)
		}
	})
}

func TestEachModelAndItsStreamsAreDependenciesOfTheirOwn(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		r := llmRig(t, p, new(fakeapi.LLM))
		large := r.recipe()
		large.model = "large"
		wantCompletion(t, connect(large), model.chat)
		wantCompletion(t, connect(r.recipe()), model.chat)
		wantCompletion(t, connect(r.recipe()), streamed)

		var keys []string
		for _, s := range r.rt.Stats() {
			keys = append(keys, s.Dependency)
		}
		host := must(url.Parse(r.URL)).Host
		if want := []string{host + " large", host + " small", host + " small stream"}; !slices.Equal(keys, want) {
			t.Errorf("keys are %q, want %q", keys, want)
		}
	})
}

func TestCreatingABatchIsNotRepeated(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.ServerError)})
		err := connect(r.recipe()).createBatch(context.Background())
		equal(t, "status", statusOf(err), http.StatusInternalServerError)
		r.wantRequests(1)
	})
}

// For such a body the SDK's GetBody rewinds the one reader, which finding the model must not use up.
func TestACallersOwnReaderIsSentWhole(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		const body = `{"model":"raw","messages":[]}`
		r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Sequence(fakeapi.Overloaded)})
		m := connectOpenAI(r.recipe())
		_, err := m.Chat.Completions.New(context.Background(), openai.ChatCompletionNewParams{},
			option.WithRequestBody("application/json", bytes.NewReader([]byte(body))))
		equal(t, "error", err, nil)
		for _, req := range r.wantRequests(2) {
			equal(t, "body", req.Body, body)
		}
		equal(t, "key", r.stats().Dependency, must(url.Parse(r.URL)).Host+" raw")
	})
}

type lockedBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

// http.Client and the SDKs put the URL in their own errors, so this looks below them.
func TestNoErrorLogOrLabelHoldsASecret(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		for _, key := range []func(*http.Request) string{transport.LLM().Key, transport.CredentialKey} {
			var said lockedBuffer
			cfg := transport.LLM()
			cfg.Key, cfg.Mode = key, transport.FailFast
			cfg.Breaker = breaker.Config{ConsecutiveFailures: 3, MinOpen: time.Hour}
			cfg.Logger = slog.New(slog.NewTextHandler(&said, nil))
			r := newRig(t, p, &fakeapi.LLM{Faults: fakeapi.Sequence(fakeapi.RateLimited), RetryAfter: time.Hour}, cfg)

			d := r.recipe()
			d.rt = roundTripFunc(func(req *http.Request) (*http.Response, error) {
				req = req.Clone(req.Context())
				req.URL.RawQuery, req.URL.User = "key=secret-query", url.UserPassword("secret-user", "secret-password")
				req.Header.Set("Cookie", "secret-cookie")
				resp, err := r.rt.RoundTrip(req)
				fmt.Fprintf(&said, "%+v\n", err)
				return resp, err
			})
			for _, d.key = range []string{"secret-paused", "secret-down"} {
				_, _ = connect(d).chat(context.Background())
				_, _ = connect(d).chat(context.Background())
				r.Down()
			}

			fmt.Fprintf(&said, "%+v", r.rt.Stats())
			for _, want := range []string{"paused for quota", "no quota left", "breaker opened", "breaker: open"} {
				if !strings.Contains(said.String(), want) {
					t.Errorf("no %q in:\n%s", want, &said)
				}
			}
			if strings.Contains(said.String(), "secret") {
				t.Errorf("a secret in:\n%s", &said)
			}
		}
	})
}
