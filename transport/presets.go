package transport

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

// LLM returns the settings for a language model API. Change any of them before calling [New].
//
// A POST to a generation path may be repeated, at the risk of paying for its tokens twice; one
// that creates a batch or a file may not. Each model is a dependency of its own, and its streaming
// calls are another, since their headers come at the first token and not the last.
func LLM() Config {
	return Config{Key: modelKey, Repeatable: isGeneration}
}

// Payments returns the settings for an API that moves money. Change any of them before calling
// [New].
//
// An unsafe request without an idempotency key is repeated only if it provably was never sent:
// not even a 429 is taken as proof that nothing happened.
func Payments() Config {
	return Config{StrictRetries: true}
}

// generationPaths are the endings of paths that compute an answer and create nothing else.
var generationPaths = []string{
	"/completions", "/responses", "/embeddings", "/moderations", // OpenAI, Azure and their imitators
	"/v1/messages", "/v1/messages/count_tokens", "/v1/complete", // Anthropic
	":generateContent", ":streamGenerateContent", ":embedContent", ":batchEmbedContents", ":countTokens", // Gemini
}

func isGeneration(req *http.Request) bool {
	if req.Method != http.MethodPost {
		return false
	}
	for _, ending := range generationPaths {
		if strings.HasSuffix(req.URL.Path, ending) {
			return true
		}
	}
	return false
}

const (
	maxPromptBytes = 32 << 20 // the largest request that the providers take
	maxModelBytes  = 128      // a gateway's client chooses the name, and it ends up in labels
)

// generation is what a key needs to know about a generation request.
type generation struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`
}

// modelKey gives keys such as "api.openai.com:443 gpt-4o stream".
func modelKey(req *http.Request) string {
	key := HostKey(req)
	if !isGeneration(req) {
		return key
	}
	g := readGeneration(req)
	for _, marker := range []string{"/models/", "/deployments/"} { // Gemini, Azure
		if _, rest, ok := strings.Cut(req.URL.Path, marker); ok {
			g.Model = rest[:strings.IndexAny(rest+"/", ":/")]
		}
	}
	if g.Model != "" {
		key += " " + g.Model[:min(len(g.Model), maxModelBytes)]
	}
	if g.Stream || strings.HasSuffix(req.URL.Path, ":streamGenerateContent") {
		key += " stream"
	}
	return key
}

// readGeneration reads a copy of the body. A body that has no copy, or is not JSON, tells nothing.
func readGeneration(req *http.Request) (g generation) {
	if req.GetBody == nil {
		return g
	}
	body, err := req.GetBody()
	if err != nil {
		return g
	}
	_ = json.NewDecoder(io.LimitReader(body, maxPromptBytes)).Decode(&g)
	_ = body.Close()

	// The LLM SDKs' GetBody can rewind and return the very reader behind req.Body. Ask once more,
	// to leave it at the start.
	if body, err = req.GetBody(); err == nil {
		_ = body.Close()
	}
	return g
}
