package transport_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weir/weir/transport"
)

func TestLLMRepeatsGenerationsOnlyAndKeysThemByModel(t *testing.T) {
	for _, c := range []struct {
		path, body, key string
		attempts        int
	}{
		{"/v1/chat/completions", `{"messages":[{"model":"no"}],"model":"gpt"}`, " gpt", 3},
		{"/v1/responses", `{"model":"gpt","stream":true}`, " gpt stream", 3},
		{"/v1/messages", `{"stream":false,"model":"claude"}`, " claude", 3},
		{"/v1beta/models/gemini:streamGenerateContent", `{}`, " gemini stream", 3},
		{"/openai/deployments/ours/chat/completions", `{"stream":true}`, " ours stream", 3},
		{"/v1/embeddings", `not JSON`, "", 3},
		{"/v1/completions", `{"model":"` + strings.Repeat("m", 999) + `"}`, " " + strings.Repeat("m", 128), 3},
		{"/v1/messages/batches", `{"model":"claude"}`, "", 1},
		{"/v1/batches", `{}`, "", 1},
		{"/v1/files", `{}`, "", 1},
		{"/v1/threads/t1/messages", `{}`, "", 1},
	} {
		bubble(t, c.path, func(t *testing.T) {
			r := newRig(t, transport.LLM(), func(req *http.Request) (*http.Response, error) {
				body, _ := io.ReadAll(req.Body)
				want(t, "body sent", string(body), c.body)
				return status(500)(req)
			})
			// The SDKs' GetBody can rewind the one reader that the request itself has.
			shared := strings.NewReader(c.body)
			req := request(t.Context(), http.MethodPost, shared)
			req.URL.Path, req.GetBody = c.path, func() (io.ReadCloser, error) {
				shared.Reset(c.body)
				return io.NopCloser(shared), nil
			}
			do(r, req)
			want(t, "key", r.stats().Dependency, testKey+c.key)
			want(t, "attempts", r.attempts(), c.attempts)
		})
	}
}

func TestPaymentsRepeatsNothingUnsafeWithoutAKeyOrProof(t *testing.T) {
	for name, c := range map[string]struct {
		reply   reply
		unkeyed int
	}{
		"429":          {status(429), 1},
		"lock timeout": {answer(429, `{"error":{"code":"lock_timeout"}}`), 1},
		"500, invited": {status(500, "Stripe-Should-Retry", "true"), 1},
		"reset":        {fail(io.EOF), 1},
		"never sent":   {dialFailure(errRefusedDial), 2},
	} {
		for _, mode := range []transport.Mode{transport.Protect, transport.Batch} {
			bubble(t, name+" "+mode.String(), func(t *testing.T) {
				attempts := func(header ...string) int {
					r := newRig(t, transport.Payments(), c.reply, status(200))
					do(r, post(transport.WithMode(t.Context(), mode), header...))
					return r.attempts()
				}
				want(t, "attempts without a key", attempts(), c.unkeyed)
				want(t, "attempts with one", attempts("Idempotency-Key", "k"), 2)
			})
		}
	}
}
