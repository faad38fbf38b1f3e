package sdk

import (
	"net/http"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/weir/weir/transport"
)

func llmTransport(base http.RoundTripper) (*transport.Transport, error) {
	cfg := transport.LLM()
	cfg.AttemptTimeout = 10 * time.Minute // as in the HTTP client that this replaces
	return transport.New(base, cfg)
}

func newOpenAI(rt http.RoundTripper, opts ...option.RequestOption) openai.Client {
	return openai.NewClient(append(opts,
		option.WithHTTPClient(&http.Client{Transport: rt}),
		option.WithMaxRetries(0),
	)...)
}
