package sdk

import (
	"net/http"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

func newAnthropic(rt http.RoundTripper, opts ...option.RequestOption) anthropic.Client {
	return anthropic.NewClient(append(opts,
		option.WithHTTPClient(&http.Client{Transport: rt}),
		option.WithMaxRetries(0),
	)...)
}
