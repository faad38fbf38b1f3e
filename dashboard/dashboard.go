// Package dashboard serves a live page that shows what weir is deciding, and why.
//
// For each dependency the page draws the limit, the calls in flight, latency against its baseline
// and refusals on one time axis, beside the breaker's state and the latest decisions in plain words.
//
// The [Handler] only reads Stats, and only when it is asked: the browser polls it and keeps the
// history. It has no login, and dependency keys are visible, so mount it where you would mount pprof.
package dashboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/ingress"
	"github.com/weir/weir/transport"
)

const defaultMaxKeys = 24

// Config lists the parts to show, each under a name of your choice. The zero value shows an empty page.
type Config struct {
	// Transports get a card for each of their dependencies.
	Transports map[string]*transport.Transport

	// Ingress holds the limiters that guard this server.
	Ingress map[string]*ingress.Limiter

	// Limiters and Breakers are those used alone. A limiter and a breaker of one name share a card.
	Limiters map[string]*adaptive.Limiter
	Breakers map[string]*breaker.Breaker

	// Keyed limiters get a card for each key.
	Keyed map[string]*adaptive.Keyed

	// MaxKeys is the most cards in one answer. Those in trouble are chosen first, and then the
	// busiest; the page's filter finds the rest. The default is 24.
	MaxKeys int
}

// A Handler serves the page, or with the query format=json the data behind it. It ignores the
// request's path, so it works under any prefix. It is safe for concurrent use.
type Handler struct {
	cfg Config
}

// New returns a Handler, or an error that names the field of cfg that is wrong. Later changes to
// the maps of cfg have no effect.
func New(cfg Config) (*Handler, error) {
	if cfg.MaxKeys < 0 {
		return nil, fmt.Errorf("dashboard: Config.MaxKeys is %d, must not be negative", cfg.MaxKeys)
	}
	cfg.MaxKeys = cmp.Or(cfg.MaxKeys, defaultMaxKeys)
	if err := errors.Join(
		adopt("Transports", &cfg.Transports),
		adopt("Ingress", &cfg.Ingress),
		adopt("Limiters", &cfg.Limiters),
		adopt("Breakers", &cfg.Breakers),
		adopt("Keyed", &cfg.Keyed),
	); err != nil {
		return nil, err
	}
	return &Handler{cfg}, nil
}

// adopt checks the parts in one field of a Config, and replaces the caller's map with a copy.
func adopt[T any](field string, parts *map[string]*T) error {
	*parts = maps.Clone(*parts)
	for _, name := range slices.Sorted(maps.Keys(*parts)) {
		if (*parts)[name] == nil {
			return fmt.Errorf("dashboard: Config.%s[%q] is nil", field, name)
		}
	}
	return nil
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", page().policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "dashboard: the page is read-only", http.StatusMethodNotAllowed)
		return
	}

	query := r.URL.Query()
	format := query.Get("format")
	if format == "" && strings.HasPrefix(r.Header.Get("Accept"), "application/json") {
		format = "json"
	}
	// A failed write means that the client has left, so there is nobody to tell.
	switch format {
	case "", "html":
		header.Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(page().html)
	case "json":
		header.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(h.snapshot(query.Get("q")))
	default:
		http.Error(w, "dashboard: format must be html or json", http.StatusBadRequest)
	}
}
