// Package sse spots the events with which LLM providers report overload inside a 200 response.
package sse

import (
	"bytes"
	"regexp"
	"strings"
)

// maxLine is how much of each line is examined. Providers put the error near the start.
const maxLine = 2048

// overload matches the error kinds that blame the server, as OpenAI, Anthropic and Gemini write
// them. Generated text cannot match, because inside a JSON string its quotes are escaped.
var overload = regexp.MustCompile(`"(?:type|code|status)"\s*:\s*"(?:` +
	`overloaded_error|api_error|timeout_error|rate_limit_error|` +
	`server_error|server_is_overloaded|service_unavailable_error|rate_limit_exceeded|slow_down|` +
	`UNAVAILABLE|RESOURCE_EXHAUSTED|INTERNAL)"`)

// IsStream reports whether contentType is that of server-sent events.
func IsStream(contentType string) bool {
	const want = "text/event-stream"
	return len(contentType) >= len(want) && strings.EqualFold(contentType[:len(want)], want)
}

// Watcher follows a stream as it passes by, in bounded memory. The zero value is ready to use.
type Watcher struct {
	partial []byte // the start of a line that the last chunk left unfinished
}

// Overloaded takes the stream's next bytes and reports whether they complete an overload event.
func (w *Watcher) Overloaded(chunk []byte) bool {
	found := false
	for len(chunk) > 0 {
		end := bytes.IndexAny(chunk, "\r\n")
		if end < 0 {
			w.keep(chunk)
			break
		}
		line := chunk[:min(end, maxLine)]
		if len(w.partial) > 0 {
			w.keep(line)
			line, w.partial = w.partial, w.partial[:0]
		}
		found = found || isOverload(line)
		chunk = chunk[end+1:]
	}
	return found
}

func (w *Watcher) keep(p []byte) {
	w.partial = append(w.partial, p[:min(len(p), maxLine-len(w.partial))]...)
}

func isOverload(line []byte) bool {
	return bytes.HasPrefix(line, []byte("data:")) && bytes.Contains(line, []byte(`"error"`)) && overload.Match(line)
}
