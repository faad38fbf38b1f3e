package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/ingress"
)

// speedup shortens the senders' waits between attempts, but not their timeouts.
const speedup = 20

// sender models one provider.
type sender struct {
	name     string
	priority ingress.Priority // the receiver's choice, for the report
	url      string
	client   *http.Client
	sign     func(h http.Header, id, body string)
	// wait returns the pause after a failed attempt. It is nil for GitHub, which makes only one.
	wait func(failures int, retryAfter time.Duration) time.Duration

	acknowledged, shed, redelivered atomic.Int64
}

func newSenders(url string) []*sender {
	const maxConnections = 250
	client := func(timeout time.Duration) *http.Client {
		return &http.Client{Timeout: timeout, Transport: &http.Transport{MaxIdleConnsPerHost: maxConnections, MaxConnsPerHost: maxConnections}}
	}
	return []*sender{
		{name: "github", priority: ingress.High, url: url, client: client(10 * time.Second), sign: signGitHub},
		{
			name: "stripe", priority: ingress.Default, url: url, client: client(20 * time.Second), sign: signStripe,
			wait: func(failures int, _ time.Duration) time.Duration { return 2 * time.Second << min(failures, 5) },
		},
		{
			name: "analytics", priority: ingress.Low, url: url, client: client(15 * time.Second), sign: signStandard,
			wait: func(failures int, retryAfter time.Duration) time.Duration {
				return max(retryAfter, time.Duration(failures)*5*time.Second)
			},
		},
	}
}

func eventID(n int) string { return "evt_" + strconv.Itoa(n) }

// flood has each sender emit events evenly over a time, and returns once all are acknowledged.
func flood(ctx context.Context, senders []*sender, events int, over time.Duration) error {
	var wg sync.WaitGroup
	hub := &github{sender: senders[0]}
	for n := range events {
		for _, s := range senders {
			wg.Go(func() {
				sleep(ctx, over/time.Duration(events)*time.Duration(n))
				if s.wait == nil {
					hub.deliver(ctx, eventID(n))
				} else {
					s.deliver(ctx, eventID(n))
				}
			})
		}
	}
	wg.Wait()
	return hub.reconcile(ctx)
}

// deliver tries until the event is acknowledged.
func (s *sender) deliver(ctx context.Context, id string) {
	for failures := 1; ctx.Err() == nil; failures++ {
		status, retryAfter := s.attempt(ctx, id)
		if status == http.StatusOK {
			return
		}
		sleep(ctx, s.wait(failures, retryAfter)/speedup)
		s.redelivered.Add(1)
	}
}

// attempt posts an event, signed afresh. The status is 0 if no answer came.
func (s *sender) attempt(ctx context.Context, id string) (status int, retryAfter time.Duration) {
	body := fmt.Sprintf(`{"id":%q,"type":"thing.happened"}`, id)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/"+s.name, strings.NewReader(body))
	if err != nil {
		return 0, 0
	}
	s.sign(req.Header, id, body)
	resp, err := s.client.Do(req)
	if err != nil {
		return 0, 0
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body) // keeps the connection
	switch resp.StatusCode {
	case http.StatusOK:
		s.acknowledged.Add(1)
	case http.StatusServiceUnavailable:
		s.shed.Add(1)
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return resp.StatusCode, time.Duration(seconds) * time.Second
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func mac(key, message string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(message))
	return h.Sum(nil)
}

func signGitHub(h http.Header, id, body string) {
	h.Set("X-GitHub-Delivery", id)
	h.Set("X-GitHub-Event", "push")
	h.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac(secret, body)))
}

func signStripe(h http.Header, _, body string) {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	h.Set("Stripe-Signature", fmt.Sprintf("t=%s,v1=%x", now, mac(secret, now+"."+body)))
}

func signStandard(h http.Header, id, body string) {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	h.Set("Webhook-Id", id)
	h.Set("Webhook-Timestamp", now)
	h.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac(string(key), id+"."+now+"."+body)))
}
