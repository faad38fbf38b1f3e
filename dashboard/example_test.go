package dashboard_test

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weir/weir/dashboard"
	"github.com/weir/weir/ingress"
	"github.com/weir/weir/transport"
)

func Example() {
	rt, err := transport.New(nil, transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	door, err := ingress.New(ingress.Config{})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()

	page, err := dashboard.New(dashboard.Config{
		Transports: map[string]*transport.Transport{"payments": rt},
		Ingress:    map[string]*ingress.Limiter{"webhooks": door},
	})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/debug/weir/", page)

	// A script reads the same address as JSON. The transport has no card before its first call.
	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug/weir/?format=json", nil))
	var answer struct {
		Cards []struct{ Kind, Key, Status string }
	}
	if err := json.NewDecoder(w.Body).Decode(&answer); err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer.Cards)
	// Output: [{ingress webhooks healthy}]
}
