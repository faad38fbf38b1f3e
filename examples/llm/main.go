// Llm sends a batch of 1,000 prompts to a provider with a token quota, and prints its progress.
//
// Every prompt gets a goroutine at once: there is no worker pool, sleep or retry loop here. The
// provider is a fake on loopback that enforces the quota and is overloaded for one call in fifty.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/transport"
)

const (
	prompts         = 1000
	maxTokens       = 50
	tokensPerMinute = 600_000
)

func main() {
	if err := run(os.Stdout, fakeapi.HTTP1); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, protocol fakeapi.Protocol) error {
	provider := startProvider(protocol)
	defer provider.Close()

	cfg := transport.LLM()
	cfg.Mode = transport.Batch // wait for room, and never refuse
	cfg.Pace.TokensPerMinute = tokensPerMinute
	rt, err := transport.New(provider.Transport, cfg)
	if err != nil {
		return err
	}
	client := &http.Client{Transport: rt}

	// A batch waits out an outage too, so its context is what ends it.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()

	start, tokens := time.Now(), 0
	results := make(chan error)
	for i := range prompts {
		prompt := fmt.Sprintf("Summarise review %d: %s", i, strings.Repeat("Very good. ", i%20))
		cost := fakeapi.Tokens(prompt, maxTokens)
		tokens += cost
		go func() { results <- complete(transport.WithCost(ctx, cost), client, provider.URL, prompt) }()
	}
	fmt.Fprintf(out, "%d prompts, %d tokens, against a quota of %d tokens a minute.\n\n", prompts, tokens, tokensPerMinute)

	failures := showProgress(out, rt, results)
	stats := rt.Stats()[0]
	fmt.Fprintf(out, "\n%d answered in %.1f s. Over the quota: %d. Overloaded and sent again: %d.\n",
		prompts-len(failures), time.Since(start).Seconds(), stats.Attempts[transport.Throttled], stats.Attempts[transport.Failed])
	return errors.Join(failures...)
}

// showProgress prints a line a second until every result is in, and returns the failures.
func showProgress(out io.Writer, rt *transport.Transport, results <-chan error) (failures []error) {
	const row = "%6v %19v %11v %12v\n"
	fmt.Fprintf(out, row, "done", "waiting for quota", "in flight", "overloaded")
	tick := time.Tick(time.Second)
	for done := 0; done < prompts; {
		select {
		case err := <-results:
			if done++; err != nil {
				failures = append(failures, err)
			}
		case <-tick:
			for _, s := range rt.Stats() {
				fmt.Fprintf(out, row, done, s.Pace.Queued, s.Limiter.InFlight, s.Attempts[transport.Failed])
			}
		}
	}
	return failures
}

// complete asks for one completion, in the format of Anthropic's Messages API.
func complete(ctx context.Context, client *http.Client, baseURL, prompt string) error {
	body, err := json.Marshal(map[string]any{
		"model":      "small",
		"max_tokens": maxTokens,
		"messages":   []map[string]string{{"role": "user", "content": prompt}},
	})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+"/v1/messages", bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d: %s", resp.StatusCode, answer)
	}
	return err
}

func startProvider(protocol fakeapi.Protocol) *fakeapi.Server {
	var calls atomic.Int64
	return fakeapi.Start(protocol, &fakeapi.LLM{
		TokensPerMinute: tokensPerMinute,
		Latency:         100 * time.Millisecond,
		Faults: func(*http.Request) fakeapi.Fault {
			if calls.Add(1)%50 == 0 {
				return fakeapi.Overloaded
			}
			return fakeapi.None
		},
	})
}
