// Llamacpp measures how much of a real llama.cpp server's capacity a client gets at twice that
// capacity, with no protection and with transport.LLM.
//
//	micromamba create -y -p /tmp/llama -c conda-forge 'llama.cpp=*=cpu*'
//	go run ./llamacpp -server /tmp/llama/bin/llama-server -slots 4
//
// It writes a small model and serves it on loopback with one thread. It first keeps every slot busy,
// to find the capacity and a call's latency at full use. A call is on time within three times that
// latency, which is also its deadline. The capacity is measured again after each run, since a
// shared machine's speed drifts, and a run is scored against the mean of the two.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/transport"
)

var (
	server    = flag.String("server", "llama-server", "the program to run")
	slots     = flag.Int("slots", 4, "how many calls it serves at once")
	tokens    = flag.Int("tokens", 32, "the length of an answer")
	duration  = flag.Duration("for", 3*time.Minute, "how long each client is overloaded")
	bare      = flag.Bool("bare", true, "whether to measure a client with no protection too")
	calibrate = flag.Duration("calibrate", 10*time.Second, "how long each measurement of the capacity lasts")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *slots < 1 || *tokens < 1 || *duration <= 0 || *calibrate <= 0 {
		return errors.New("-slots, -tokens, -for and -calibrate must be above 0")
	}
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt)
	defer cancel()
	url, stop, err := serve(ctx)
	if err != nil {
		return err
	}
	defer stop()

	base := &http.Transport{DisableKeepAlives: true} // the server closes a connection after a stream, unannounced
	protected, err := transport.New(base, transport.LLM())
	if err != nil {
		return err
	}
	plain := client{base, url}
	before, err := plain.capacity(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%d slots\n\n| Client | Capacity, calls/s | Latency at full use | On time, of capacity |\n|---|---|---|---|\n", *slots)
	clients := []struct {
		name string
		client
	}{{"No protection", plain}, {"`LLM()`", client{protected, url}}}
	if !*bare {
		clients = clients[1:]
	}
	for _, c := range clients {
		onTime := c.overload(ctx, 2*before, 3*latencyAt(before))
		after, err := plain.capacity(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %.1f, then %.1f | %v | %.0f%% |\n", c.name, before, after, latencyAt(before).Round(time.Millisecond), 200*onTime/(before+after))
		before = after
	}
	return nil
}

// latencyAt is a call's latency with every slot busy, by Little's law.
func latencyAt(capacity float64) time.Duration {
	return time.Duration(float64(*slots) / capacity * float64(time.Second))
}

// serve starts the server, and returns once it is ready.
func serve(ctx context.Context) (url string, stop func(), err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	url, port := "http://"+l.Addr().String(), l.Addr().(*net.TCPAddr).Port
	_ = l.Close()
	dir, err := os.MkdirTemp("", "llamacpp")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(dir) // the server keeps the model open
	model := filepath.Join(dir, "tiny.gguf")
	if err := os.WriteFile(model, tinyModel(), 0o600); err != nil {
		return "", nil, err
	}

	cmd := exec.CommandContext(ctx, *server, "-m", model, "--host", "127.0.0.1", "--port", strconv.Itoa(port), "-t", "1",
		"-np", strconv.Itoa(*slots), "-c", strconv.Itoa(*slots*(*tokens+224)), "--chat-template", "chatml", "--offline")
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }
	for start := time.Now(); time.Since(start) < time.Minute && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if (client{http.DefaultTransport, url}).ask(ctx) == nil {
			return url, stop, nil
		}
	}
	stop()
	return "", nil, fmt.Errorf("%v did not become ready", cmd)
}

type client struct {
	rt  http.RoundTripper
	url string
}

// ask streams one answer to its end.
func (c client) ask(ctx context.Context) error {
	body := fmt.Sprintf(`{"model":"tiny","stream":true,"max_tokens":%d,"ignore_eos":true,"messages":[{"role":"user","content":"Hi"}]}`, *tokens)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.rt.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && !bytes.Contains(answer, []byte("[DONE]")) {
		err = fmt.Errorf("status %d: %.200s", resp.StatusCode, answer)
	}
	return err
}

// capacity returns the calls a second that the server completes with every slot busy.
func (c client) capacity(ctx context.Context) (float64, error) {
	var (
		wg    sync.WaitGroup
		calls atomic.Int64
		busy  atomic.Int64 // the sum of their latencies
		errs  = make([]error, *slots)
	)
	for i := range errs {
		wg.Go(func() {
			if errs[i] = c.ask(ctx); errs[i] != nil { // untimed, as it may wait behind an earlier run's calls
				return
			}
			start := time.Now()
			for errs[i] == nil && time.Since(start) < *calibrate {
				errs[i] = c.ask(ctx)
				calls.Add(1)
			}
			busy.Add(int64(time.Since(start)))
		})
	}
	wg.Wait()
	return float64(calls.Load()) * float64(*slots) / time.Duration(busy.Load()).Seconds(), errors.Join(errs...)
}

// overload makes calls at random moments, and returns how many a second were answered in time. The
// first deadline's worth of the run, in which any client does well, is left out.
func (c client) overload(ctx context.Context, rate float64, deadline time.Duration) float64 {
	var (
		wg     sync.WaitGroup
		onTime atomic.Int64
	)
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now()
	from, until := start.Add(deadline), start.Add(deadline+*duration)
	for next := start; next.Before(until) && ctx.Err() == nil; next = next.Add(time.Duration(random.ExpFloat64() / rate * float64(time.Second))) {
		time.Sleep(time.Until(next))
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, deadline)
			defer cancel()
			if c.ask(ctx) == nil && time.Now().After(from) && time.Now().Before(until) {
				onTime.Add(1)
			}
		})
	}
	wg.Wait()
	return float64(onTime.Load()) / duration.Seconds()
}
