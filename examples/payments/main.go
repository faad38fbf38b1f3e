// Payments makes a payment through each way that a provider can fail, with an idempotency key and
// without, and prints what the caller was told beside what the provider charged.
//
// The provider is a fake on loopback that speaks Stripe's format.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/transport"
)

// An outcome is what the caller may conclude.
type outcome string

const (
	paid    outcome = "paid"
	notSent outcome = "not sent" // nothing was charged, so another provider may be tried
	unknown outcome = "unknown"  // repeat it with the same key, or look it up
)

// A mishap befalls a payment's first attempt, except that an outage lasts.
type mishap struct {
	name   string
	fault  fakeapi.Fault
	outage bool
}

var mishaps = []mishap{
	{name: "none"},
	{name: "429", fault: fakeapi.RateLimited},
	{name: "500 before the charge", fault: fakeapi.ServerError},
	{name: "500 after the charge", fault: fakeapi.ErrorAfterCharge},
	{name: "reset before the charge", fault: fakeapi.Reset},
	{name: "reset after the charge", fault: fakeapi.ResetAfterCharge},
	{name: "timeout after the charge", fault: fakeapi.StallAfterCharge},
	{name: "outage", outage: true},
}

func main() {
	if err := run(os.Stdout, fakeapi.HTTP1); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, protocol fakeapi.Protocol) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "mishap\tkey\tattempts\tcaller is told\tcharges")
	for _, m := range mishaps {
		for _, key := range []string{"order-1", ""} {
			if err := try(table, protocol, m, key); err != nil {
				return err
			}
		}
	}
	return table.Flush()
}

// try makes one payment at a provider of its own, and prints its row.
func try(table io.Writer, protocol fakeapi.Protocol, m mishap, key string) error {
	stripe := &fakeapi.Stripe{Faults: fakeapi.Sequence(m.fault)}
	provider := fakeapi.Start(protocol, stripe)
	defer provider.Close()
	if m.outage {
		provider.Down()
	}

	cfg := transport.Payments()
	cfg.AttemptTimeout = time.Second
	rt, err := transport.New(provider.Transport, cfg)
	if err != nil {
		return err
	}

	told := pay(context.Background(), &http.Client{Transport: rt}, provider.URL, "1", key)
	fmt.Fprintf(table, "%s\t%t\t%d\t%s\t%d\n", m.name, key != "", 1+rt.Stats()[0].Retries, told, len(stripe.Charges("1")))
	return nil
}

func pay(ctx context.Context, client *http.Client, baseURL, order, key string) outcome {
	form := url.Values{"amount": {"2000"}, "currency": {"usd"}, "metadata[order]": {order}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+"/v1/payment_intents", strings.NewReader(form.Encode()))
	if err != nil {
		return notSent
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}

	resp, err := client.Do(req)
	switch {
	case errors.Is(err, transport.ErrNotSent):
		return notSent
	case err != nil:
		return unknown
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return unknown // the status is the last attempt's, and an earlier one may have charged
	}
	return paid
}
