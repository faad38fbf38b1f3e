package fakeapi

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Completion is what every model says. A stream sends it a word at a time.
const Completion = "Water finds its level."

// Tokens is what a prompt costs against [LLM.TokensPerMinute].
func Tokens(prompt string, maxTokens int) int { return len(prompt)/4 + maxTokens }

// LLM serves OpenAI's chat completions, responses and batches, and Anthropic's messages and message
// batches. Set its fields before it serves.
type LLM struct {
	Faults Plan
	// RetryAfter is the wait that a 429 names. Anthropic rounds it up to seconds.
	RetryAfter time.Duration
	// Latency is the time to the headers of a success.
	Latency time.Duration
	// Step, if not nil, must yield a value before each word of a stream but the first, and before
	// its end.
	Step <-chan struct{}
	// TokensPerMinute is a quota, of which two seconds' worth may be spent at once.
	TokensPerMinute int

	mu       sync.Mutex
	refilled time.Time // when the quota is whole again
}

type generation struct {
	Stream    bool `json:"stream"`
	MaxTokens int  `json:"max_tokens"`
	Messages  []struct {
		Content json.RawMessage `json:"content"`
	} `json:"messages"`
}

func (g generation) tokens() int {
	var prompt strings.Builder
	for _, m := range g.Messages {
		prompt.WriteString(strings.Trim(string(m.Content), `"`))
	}
	return Tokens(prompt.String(), g.MaxTokens)
}

func (l *LLM) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e, ok := endpoints[r.URL.Path]
	if !ok {
		http.NotFound(w, r)
		return
	}
	var g generation
	fault, wait := l.Faults.pick(r), l.RetryAfter
	if err := json.NewDecoder(r.Body).Decode(&g); err != nil {
		fault = BadRequest
	}
	if fault == None {
		if wait = l.spend(g.tokens()); wait > 0 {
			fault = RateLimited
		}
	}
	if refusal, ok := e.provider.refusals[fault]; ok {
		if fault == RateLimited {
			e.provider.setWait(w.Header(), wait)
		}
		refusal.write(w)
		return
	}
	time.Sleep(l.Latency)
	if g.Stream {
		l.stream(w, r, e, fault)
	} else {
		answer{http.StatusOK, e.whole}.write(w)
	}
}

// spend takes tokens from the quota, or returns how long until it has them.
func (l *LLM) spend(tokens int) time.Duration {
	if l.TokensPerMinute == 0 {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	const capacity = 2 * time.Second
	owed := max(time.Until(l.refilled), 0) + time.Duration(tokens)*time.Minute/time.Duration(l.TokensPerMinute)
	if owed > capacity {
		return owed - capacity
	}
	l.refilled = time.Now().Add(owed)
	return 0
}

func (l *LLM) stream(w http.ResponseWriter, r *http.Request, e endpoint, fault Fault) {
	send := func(events string) {
		_, _ = io.WriteString(w, events)
		_ = http.NewResponseController(w).Flush()
	}
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	send(e.opening)
	for word := range strings.SplitAfterSeq(Completion, " ") {
		send(strings.Replace(e.delta, wordMark, word, 1))
		switch fault {
		case StreamError:
			send(e.overload)
			return
		case StreamCut:
			abort()
		}
		if l.Step != nil {
			select {
			case <-l.Step:
			case <-r.Context().Done():
				abort()
			}
		}
	}
	send(e.closing)
}
