package sdk

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/weir/weir/internal/fakeapi"
)

const (
	apiKey = "sk-secret-key"
	prompt = "Say something."
)

// A model is one SDK's way to a language model, so that each test covers them all.
type model interface {
	chat(ctx context.Context) (string, error)
	stream(ctx context.Context) wordStream
	createBatch(ctx context.Context) error
}

// A dial says how to reach a model.
type dial struct {
	rt       http.RoundTripper
	url      string
	key      string
	model    string
	defaults bool // leave the SDK's own retries on, unlike the recipe
}

type connect func(dial) model

func (r *rig) recipe() dial { return dial{rt: r.rt, url: r.URL, key: apiKey, model: "small"} }

func (r *rig) defaults() dial {
	d := r.recipe()
	d.defaults = true
	return d
}

func withEachModel(t *testing.T, test func(*testing.T, fakeapi.Protocol, connect)) {
	t.Parallel()
	for name, c := range map[string]connect{
		"openai-chat":      func(d dial) model { return connectOpenAI(d) },
		"openai-responses": func(d dial) model { return openAIResponses{connectOpenAI(d)} },
		"anthropic":        connectAnthropic,
	} {
		t.Run(name, func(t *testing.T) {
			overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) { test(t, p, c) })
		})
	}
}

// statusOf returns the status in an SDK's API error, if the SDK could read the body too.
func statusOf(err error) int {
	if e, ok := errors.AsType[*openai.Error](err); ok && e.Message == "Injected." {
		return e.StatusCode
	}
	if e, ok := errors.AsType[*anthropic.Error](err); ok && strings.Contains(e.RawJSON(), "Injected.") {
		return e.StatusCode
	}
	return 0
}

type wordStream interface {
	// next returns the next piece of text, or "" at the end.
	next() string
	Err() error
	Close() error
}

type sdkStream[E any] interface {
	Next() bool
	Current() E
	Err() error
	Close() error
}

type words[E any] struct {
	sdkStream[E]
	text   func(E) (string, error)
	failed error // reported by an event that the SDK passes on as any other
}

func (w *words[E]) next() (word string) {
	for word == "" && w.failed == nil && w.Next() {
		word, w.failed = w.text(w.Current())
	}
	return word
}

func (w *words[E]) Err() error { return errors.Join(w.failed, w.sdkStream.Err()) }

// drain reads s to its end and does not close it, as many programs do not.
func drain(s wordStream) (string, error) {
	var text strings.Builder
	for word := s.next(); word != ""; word = s.next() {
		text.WriteString(word)
	}
	return text.String(), s.Err()
}

type openAIChat struct {
	openai.Client
	model string
}

func connectOpenAI(d dial) openAIChat {
	opts := []openaioption.RequestOption{openaioption.WithBaseURL(d.url + "/v1/"), openaioption.WithAPIKey(d.key)}
	if d.defaults {
		opts = append(opts, openaioption.WithHTTPClient(&http.Client{Transport: d.rt}))
		return openAIChat{openai.NewClient(opts...), d.model}
	}
	return openAIChat{newOpenAI(d.rt, opts...), d.model}
}

func (m openAIChat) params() openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model:    m.model,
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
	}
}

func (m openAIChat) chat(ctx context.Context) (string, error) {
	completion, err := m.Chat.Completions.New(ctx, m.params())
	if err != nil {
		return "", err
	}
	return completion.Choices[0].Message.Content, nil
}

func (m openAIChat) stream(ctx context.Context) wordStream {
	return &words[openai.ChatCompletionChunk]{
		sdkStream: m.Chat.Completions.NewStreaming(ctx, m.params()),
		text:      func(c openai.ChatCompletionChunk) (string, error) { return c.Choices[0].Delta.Content, nil },
	}
}

func (m openAIChat) createBatch(ctx context.Context) error {
	_, err := m.Batches.New(ctx, openai.BatchNewParams{InputFileID: "file-1"})
	return err
}

type openAIResponses struct{ openAIChat }

func (m openAIResponses) params() responses.ResponseNewParams {
	return responses.ResponseNewParams{
		Model: m.model,
		Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(prompt)},
	}
}

func (m openAIResponses) chat(ctx context.Context) (string, error) {
	response, err := m.Responses.New(ctx, m.params())
	if err != nil {
		return "", err
	}
	return response.OutputText(), nil
}

func (m openAIResponses) stream(ctx context.Context) wordStream {
	return &words[responses.ResponseStreamEventUnion]{
		sdkStream: m.Responses.NewStreaming(ctx, m.params()),
		text: func(e responses.ResponseStreamEventUnion) (string, error) {
			if e.Type == "response.failed" {
				return "", errors.New(e.Response.Error.Message)
			}
			return e.Delta, nil
		},
	}
}

type anthropicMessages struct {
	anthropic.Client
	model string
}

func connectAnthropic(d dial) model {
	opts := []anthropicoption.RequestOption{
		anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(d.url), anthropicoption.WithAPIKey(d.key),
	}
	if d.defaults {
		opts = append(opts, anthropicoption.WithHTTPClient(&http.Client{Transport: d.rt}))
		return anthropicMessages{anthropic.NewClient(opts...), d.model}
	}
	return anthropicMessages{newAnthropic(d.rt, opts...), d.model}
}

func (m anthropicMessages) params() anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model:     m.model,
		MaxTokens: 100,
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
	}
}

func (m anthropicMessages) chat(ctx context.Context) (string, error) {
	message, err := m.Messages.New(ctx, m.params())
	if err != nil {
		return "", err
	}
	return message.Content[0].Text, nil
}

func (m anthropicMessages) stream(ctx context.Context) wordStream {
	return &words[anthropic.MessageStreamEventUnion]{
		sdkStream: m.Messages.NewStreaming(ctx, m.params()),
		text:      func(e anthropic.MessageStreamEventUnion) (string, error) { return e.Delta.Text, nil },
	}
}

func (m anthropicMessages) createBatch(ctx context.Context) error {
	_, err := m.Messages.Batches.New(ctx, anthropic.MessageBatchNewParams{})
	return err
}

// A way is one of the two ways to ask a model.
type way func(model, context.Context) (string, error)

func streamed(m model, ctx context.Context) (string, error) { //nolint:revive // it matches model.chat
	return drain(m.stream(ctx))
}

// inBothWays runs test for whole answers and for streams.
func inBothWays(t *testing.T, test func(*testing.T, fakeapi.Protocol, connect, way)) {
	t.Parallel()
	for name, ask := range map[string]way{"whole": model.chat, "stream": streamed} {
		t.Run(name, func(t *testing.T) {
			withEachModel(t, func(t *testing.T, p fakeapi.Protocol, c connect) { test(t, p, c, ask) })
		})
	}
}

func wantCompletion(t *testing.T, m model, ask way) {
	t.Helper()
	if text, err := ask(m, context.Background()); text != fakeapi.Completion || err != nil {
		t.Fatalf("got %q, %v; want %q", text, err, fakeapi.Completion)
	}
}
