package fakeapi

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Stripe creates payment intents and keeps a ledger of them. As at Stripe, only an idempotency key
// keeps a repeated request from charging again. Set Faults before it serves.
type Stripe struct {
	Faults Plan

	mu     sync.Mutex
	keys   map[string]*execution
	ledger map[string][]string
}

// An execution is the first request to bear a key.
type execution struct {
	repeated chan struct{} // receives when a repeat finds it still running
	done     chan struct{}
	result   answer
}

var stripeRefusals = map[Fault]answer{
	RateLimited: stripeError(http.StatusTooManyRequests, "invalid_request_error", "rate_limit"),
	LockTimeout: stripeError(http.StatusTooManyRequests, "invalid_request_error", "lock_timeout"),
	ServerError: stripeError(http.StatusInternalServerError, "api_error", ""),
}

func stripeError(status int, kind, code string) answer {
	return answer{status, fmt.Sprintf(`{"error":{"type":%q,"code":%q,"message":"Injected."}}`, kind, code)}
}

// Charges returns the ids of the payment intents that were created with this metadata[order].
func (s *Stripe) Charges(order string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ledger[order])
}

func (s *Stripe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	order := r.PostFormValue("metadata[order]")
	if r.URL.Path != "/v1/payment_intents" || order == "" {
		stripeError(http.StatusBadRequest, "invalid_request_error", "parameter_missing").write(w)
		return
	}
	fault := s.Faults.pick(r)
	if refusal, ok := stripeRefusals[fault]; ok {
		if fault == RateLimited {
			w.Header().Set("Stripe-Rate-Limited-Reason", "global-rate")
		}
		refusal.write(w)
		return
	}
	e, first := s.claim(r.Header.Get("Idempotency-Key"))
	if !first {
		e.answerRepeat(w)
		return
	}

	if fault == ResetDuringCharge {
		breakConnection(r)
		select {
		case <-e.repeated:
		case <-time.After(2 * time.Second):
		}
	}
	e.result = s.charge(order)
	if fault == ErrorAfterCharge {
		e.result = stripeRefusals[ServerError]
	}
	close(e.done)

	switch fault {
	case ResetAfterCharge:
		reset(r)
	case AbortAfterCharge:
		abort()
	case StallAfterCharge:
		stall(r)
	}
	e.result.write(w)
}

// claim returns the key's execution, and whether this request is the one to run it.
func (s *Stripe) claim(key string) (e *execution, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keys == nil {
		s.keys, s.ledger = map[string]*execution{}, map[string][]string{}
	}
	if e, ok := s.keys[key]; ok {
		return e, false
	}
	e = &execution{repeated: make(chan struct{}), done: make(chan struct{})}
	if key != "" {
		s.keys[key] = e
	}
	return e, true
}

func (s *Stripe) charge(order string) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := fmt.Sprintf("pi_%s_%d", order, len(s.ledger[order])+1)
	s.ledger[order] = append(s.ledger[order], id)
	return answer{http.StatusOK, fmt.Sprintf(`{"id":%q,"object":"payment_intent","status":"succeeded"}`, id)}
}

func (e *execution) answerRepeat(w http.ResponseWriter) {
	select {
	case <-e.done:
		w.Header().Set("Idempotent-Replayed", "true")
		e.result.write(w)
	case e.repeated <- struct{}{}:
		<-e.done // so that exactly one repeat conflicts
		stripeError(http.StatusConflict, "invalid_request_error", "idempotency_key_in_use").write(w)
	}
}
