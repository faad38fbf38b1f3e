// Package webhooks_test checks weir's webhook receiver against the senders' own libraries.
package webhooks_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v85/webhook"

	"github.com/weir/weir/webhook"
)

const (
	secret  = "whsec_Y3VycmVudCBzZWNyZXQ="
	another = "whsec_YW5vdGhlciBzZWNyZXQ="
	payload = "{\r\n  \"id\": \"evt_1\", \"object\": \"event\", \"type\": \"charge.succeeded\", \"note\": \"café \\u00e9\"\n}\n"
)

// receive posts a body to a new route, and returns the status and what was stored.
func receive(t *testing.T, v webhook.Verifier, header http.Header, body string) (status int, stored webhook.Event) {
	t.Helper()
	h, err := webhook.New(webhook.Config{Verifier: v, Source: "test", Store: webhook.StoreFunc(func(_ context.Context, e webhook.Event) error {
		stored = e
		return nil
	})})
	if err != nil {
		t.Fatal(err)
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, request(header, body))
	return w.Code, stored
}

func request(header http.Header, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header = header
	return r
}

// signings are the cases for a scheme that signs a time.
var signings = []struct {
	secret string
	age    time.Duration
	status int
}{{secret, 0, 200}, {secret, 4 * time.Minute, 200}, {secret, 6 * time.Minute, 401}, {another, 0, 401}}

func TestPayloadsSignedByStripeGo(t *testing.T) {
	for _, tc := range signings {
		signed := stripe.GenerateTestSignedPayload(&stripe.UnsignedPayload{
			Payload: []byte(payload), Secret: tc.secret, Timestamp: time.Now().Add(-tc.age),
		})
		status, e := receive(t, webhook.Stripe{Secrets: []string{secret}}, http.Header{"Stripe-Signature": {signed.Header}}, payload)
		// What is stored must still pass the SDK's own check.
		if err := stripe.ValidatePayload(e.Body, e.Header.Get("Stripe-Signature"), secret); status != tc.status || (err == nil) != (status == 200) {
			t.Errorf("%+v: status %d; stripe-go says of the stored event: %v", tc, status, err)
		}
		if status == http.StatusOK && (e.ID != "evt_1" || e.Type != "charge.succeeded") {
			t.Errorf("stored %+v", e)
		}
	}
}

func TestPayloadsSignedByTheStandardWebhooksLibrary(t *testing.T) {
	for _, tc := range signings {
		signer, err := standard.NewWebhook(tc.secret)
		if err != nil {
			t.Fatal(err)
		}
		at := time.Now().Add(-tc.age)
		signature, err := signer.Sign("msg_1", at, []byte(payload))
		if err != nil {
			t.Fatal(err)
		}
		header := http.Header{"Webhook-Id": {"msg_1"}, "Webhook-Timestamp": {strconv.FormatInt(at.Unix(), 10)}, "Webhook-Signature": {signature}}
		if status, _ := receive(t, webhook.Standard{Secrets: []string{secret}}, header, payload); status != tc.status {
			t.Errorf("%+v: status %d", tc, status)
		}
	}
}

func TestGitHubVerdictsMatchGoGitHub(t *testing.T) {
	sign := func(secret, body string) string {
		h := hmac.New(sha256.New, []byte(secret))
		h.Write([]byte(body))
		return fmt.Sprintf("%x", h.Sum(nil))
	}
	for contentType, body := range map[string]string{
		"application/json":                  payload,
		"application/x-www-form-urlencoded": url.Values{"payload": {payload}}.Encode(),
	} {
		good := sign(secret, body)
		for signature, want := range map[string]bool{
			"sha256=" + good: true, "sha256=" + strings.ToUpper(good): true,
			"sha256=" + sign(another, body): false, "sha256=" + sign(secret, body+" "): false,
			"sha256=" + good[:62]: false, "sha256=" + good + "00": false, "sha1=" + good: false, good: false, "sha256=": false, "": false,
		} {
			header := http.Header{"Content-Type": {contentType}}
			header.Set(github.SHA256SignatureHeader, signature)
			header.Set(github.DeliveryIDHeader, "guid-1")
			header.Set(github.EventTypeHeader, "push")
			_, err := github.ValidatePayload(request(header, body), []byte(secret))
			status, e := receive(t, webhook.GitHub{Secrets: []string{secret}}, header, body)
			if (err == nil) != want || (status == http.StatusOK) != want {
				t.Errorf("%s, %q: weir answers %d, go-github %v; want accepted = %v", contentType, signature, status, err, want)
			}
			if want && (e.ID != "guid-1" || e.Type != "push" || !bytes.Equal(e.Body, []byte(body))) {
				t.Errorf("stored %+v", e)
			}
		}
	}
}

func TestReconcilerMakesTheSameCallsAsGoGitHub(t *testing.T) {
	var calls []string
	now := &github.Timestamp{Time: time.Now()}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls = append(calls, r.Method+" "+r.URL.Path+"?"+r.URL.Query().Encode())
		switch {
		case r.Method == http.MethodPost:
			w.WriteHeader(http.StatusAccepted)
		case r.FormValue("cursor") == "":
			w.Header().Set("Link", `<http://`+r.Host+r.URL.Path+`?per_page=100&cursor=v1_7>; rel="next"`)
			_ = json.NewEncoder(w).Encode([]github.HookDelivery{{ID: new(int64(8)), GUID: new("a"), DeliveredAt: now, Status: new("OK")}})
		default:
			_ = json.NewEncoder(w).Encode([]github.HookDelivery{{ID: new(int64(7)), GUID: new("b"), DeliveredAt: now, StatusCode: new(503)}})
		}
	}))
	defer api.Close()

	client, err := github.NewClient(github.WithHTTPClient(api.Client()), github.WithEnterpriseURLs(api.URL, api.URL))
	if err != nil {
		t.Fatal(err)
	}
	options := &github.ListCursorOptions{PerPage: 100}
	for range 2 {
		_, resp, err := client.Repositories.ListHookDeliveries(t.Context(), "o", "r", 1, options)
		if err != nil {
			t.Fatal(err)
		}
		options.Cursor = resp.Cursor
	}
	_, _, _ = client.Repositories.RedeliverHookDelivery(t.Context(), "o", "r", 1, 7) // reports a 202 as an error
	want := calls
	calls = nil

	r, err := webhook.NewReconciler(webhook.ReconcilerConfig{Client: api.Client(), HookURL: api.URL + "/api/v3/repos/o/r/hooks/1"})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := r.Reconcile(t.Context()); err != nil || got.Requested != 1 || !slices.Equal(calls, want) {
		t.Errorf("got %+v, %v after %q; go-github made %q", got, err, calls, want)
	}
}
