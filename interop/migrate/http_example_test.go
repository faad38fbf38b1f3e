package migrate_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
)

// failedPayment posts to a server that always answers 500, and says what came of it.
func failedPayment(client *http.Client) string {
	var arrived atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived.Add(1)
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()

	resp, err := client.Post(server.URL, "text/plain", strings.NewReader("pay"))
	if err != nil {
		return fmt.Sprintf("%d sent, an error", arrived.Load())
	}
	defer resp.Body.Close()
	return fmt.Sprintf("%d sent, status %d", arrived.Load(), resp.StatusCode)
}

// besideAStream makes a call while the body of another is still open.
func besideAStream(client *http.Client) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()

	stream, err := client.Get(server.URL)
	if err != nil {
		return err.Error()
	}
	defer stream.Body.Close()

	second, err := client.Get(server.URL)
	if refused, ok := errors.AsType[*transport.RefusedError](err); ok {
		return "refused by the " + refused.Stage.String()
	} else if err != nil {
		return err.Error()
	}
	defer second.Body.Close()
	return "admitted"
}

func Example_retryablehttp() {
	before := retryablehttp.NewClient()
	before.Logger, before.RetryWaitMin = nil, time.Millisecond

	rt, err := transport.New(nil, transport.Config{
		Retry: retrybudget.Config{
			MaxAttempts: 5,
			Backoff:     retrybudget.Backoff{Base: time.Second, Max: 30 * time.Second},
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println("go-retryablehttp:", failedPayment(before.StandardClient()))
	fmt.Println("weir:", failedPayment(&http.Client{Transport: rt}))
	// Output:
	// go-retryablehttp: 5 sent, an error
	// weir: 1 sent, status 500
}

func Example_failsafe() {
	before := &http.Client{Transport: failsafehttp.NewRoundTripper(nil,
		failsafehttp.NewRetryPolicyBuilder().Build(),
		bulkhead.New[*http.Response](1),
	)}

	var cfg transport.Config
	cfg.Bulkhead.MaxConcurrent = 1
	rt, err := transport.New(nil, cfg)
	if err != nil {
		log.Fatal(err)
	}
	after := &http.Client{Transport: rt}

	fmt.Printf("failsafe-go: %s; %s\n", failedPayment(before), besideAStream(before))
	fmt.Printf("weir: %s; %s\n", failedPayment(after), besideAStream(after))
	// Output:
	// failsafe-go: 3 sent, an error; admitted
	// weir: 1 sent, status 500; refused by the bulkhead
}
