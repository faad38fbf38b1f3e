package sdk

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/transport"
)

const (
	payments = 10_000
	payers   = 32
)

// faultsPerMille is how often each fault strikes. One reset of an HTTP/2 connection fails every
// payment on it.
var faultsPerMille = []struct {
	fault fakeapi.Fault
	n     int
}{
	{fakeapi.ServerError, 10}, {fakeapi.ErrorAfterCharge, 10},
	{fakeapi.RateLimited, 5}, {fakeapi.LockTimeout, 5},
	{fakeapi.Abort, 5}, {fakeapi.AbortAfterCharge, 5},
	{fakeapi.Reset, 2}, {fakeapi.ResetAfterCharge, 2}, {fakeapi.ResetDuringCharge, 2},
	{fakeapi.Stall, 2}, {fakeapi.StallAfterCharge, 2},
}

// storm deals the faults from a shuffled deck, so that each is sure to strike.
func storm() fakeapi.Plan {
	var deck []fakeapi.Fault
	for _, f := range faultsPerMille {
		deck = append(deck, slices.Repeat([]fakeapi.Fault{f.fault}, f.n)...)
	}
	deck = append(deck, make([]fakeapi.Fault, 1000-len(deck))...)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	var dealt atomic.Int64
	return func(*http.Request) fakeapi.Fault { return deck[int(dealt.Add(1))%len(deck)] }
}

type receipt struct {
	order, intent string
	err           error
}

func TestTenThousandPaymentsAgreeWithTheLedger(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		cfg := transport.Payments()
		cfg.AttemptTimeout = 500 * time.Millisecond
		cfg.Limiter.Min = payers / 2 // so that payments overlap, however low a busy machine drives the limit
		provider := &fakeapi.Stripe{Faults: storm()}
		r := newRig(t, p, provider, cfg)

		receipts := payThroughAnOutage(r)
		r.wantIdle() // a charge can come after its caller has left

		arrived := map[string]int{}
		for _, req := range r.Requests() {
			arrived[must(url.ParseQuery(req.Body)).Get("metadata[order]")]++
		}
		var paid, notSent, unknown, unknownButCharged int
		for i, receipt := range receipts {
			order, charges := receipt.order, provider.Charges(receipt.order)
			if len(charges) > 1 || keyOf(i) == noKey && arrived[order] > 1 {
				t.Errorf("%s arrived %d times and was charged as %q", order, arrived[order], charges)
			}
			switch {
			case receipt.err == nil:
				if paid++; !slices.Contains(charges, receipt.intent) {
					t.Errorf("%s was reported paid as %q, and the ledger has %q", order, receipt.intent, charges)
				}
			case errors.Is(receipt.err, transport.ErrNotSent):
				if notSent++; arrived[order] > 0 {
					t.Errorf("%s was reported not sent (%v), and arrived", order, receipt.err)
				}
			default:
				unknown++
				unknownButCharged += len(charges)
			}
		}

		s := r.stats()
		t.Logf("paid %d, not sent %d, unknown %d (%d of them charged); %d requests, %d retries, refused %v, limit %d",
			paid, notSent, unknown, unknownButCharged, len(r.Requests()), s.Retries, s.Refused, s.Limiter.Limit)
		if paid < payments/2 || notSent == 0 || unknownButCharged == 0 || s.Retries == 0 {
			t.Error("the run proves too little: most payments must succeed, and each other outcome must occur")
		}
	})
}

func keyOf(payment int) string { return []string{ownKey, sdkKey, noKey}[payment%3] }

// payThroughAnOutage takes the server down half way, until a payment is reported as not sent for that.
func payThroughAnOutage(r *rig) []receipt {
	client, receipts := r.stripe(), make([]receipt, payments)
	var next atomic.Int64
	var wg sync.WaitGroup
	for range payers {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < payments; i = int(next.Add(1)) - 1 {
				if i == payments/2 {
					r.Down()
				}
				// A few callers give up at about the moment of sending.
				timeout := time.Minute
				if i%100 == 99 {
					timeout = time.Duration(i/100) * 20 * time.Microsecond
				}
				ctx, cancel := context.WithTimeout(context.Background(), timeout)
				order := fmt.Sprintf("%s-%d", keyOf(i), i)
				intent, err := pay(ctx, client, order)
				cancel()
				receipts[i] = receipt{order, intent, err}

				if errors.Is(err, syscall.ECONNREFUSED) && errors.Is(err, transport.ErrNotSent) {
					r.Up()
				}
				if refused, ok := errors.AsType[*transport.RefusedError](err); ok {
					time.Sleep(refused.RetryAfter) // or an open breaker would refuse all the rest in a moment
				}
			}
		})
	}
	wg.Wait()
	return receipts
}
