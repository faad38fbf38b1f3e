// Package sdk tests the transport under the real OpenAI, Anthropic, Stripe and GitHub clients, and
// with httputil.ReverseProxy and otelhttp. The tests run the recipes in docs/sdks.md.
package sdk
