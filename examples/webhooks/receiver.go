package main

import (
	"context"
	"net/http"
	"time"

	"github.com/weir/weir/ingress"
	"github.com/weir/weir/webhook"
)

// secret suits all three schemes: what follows the prefix is base64.
const secret = "whsec_ZXhhbXBsZSBzZWNyZXQ="

// newReceiver serves three routes whose priorities compete for one limiter.
func newReceiver(store webhook.Store) (http.Handler, error) {
	// The queue is kept short so that even High is shed, and the reconciler has work to do.
	limiter, err := ingress.New(ingress.Config{MaxQueue: 100})
	if err != nil {
		return nil, err
	}
	secrets := []string{secret}
	low := func(*http.Request) ingress.Priority { return ingress.Low }
	mux := http.NewServeMux()
	for pattern, route := range map[string]webhook.Config{
		"POST /github":    {Verifier: webhook.GitHub{Secrets: secrets}},
		"POST /stripe":    {Verifier: webhook.Stripe{Secrets: secrets}},
		"POST /analytics": {Verifier: webhook.Standard{Secrets: secrets}, Source: "analytics", Priority: low},
	} {
		route.Store, route.Limiter = store, limiter
		handler, err := webhook.New(route)
		if err != nil {
			return nil, err
		}
		mux.Handle(pattern, handler)
	}
	return mux, nil
}

// capacity is the most events a second that a throttled store takes.
const capacity = 400

// throttled makes a store slow enough for a small flood to overload it on any machine.
func throttled(store webhook.Store) webhook.Store {
	const writers = 8
	busy := make(chan struct{}, writers)
	return webhook.StoreFunc(func(ctx context.Context, e webhook.Event) error {
		busy <- struct{}{}
		time.Sleep(writers * time.Second / capacity)
		<-busy
		return store.Put(ctx, e)
	})
}
