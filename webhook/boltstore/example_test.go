package boltstore_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"

	"github.com/weir/weir/webhook"
	"github.com/weir/weir/webhook/boltstore"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	store, err := boltstore.Open(filepath.Join(dir, "events.db"), boltstore.Config{})
	if err != nil {
		panic(err)
	}
	defer store.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	event := webhook.Event{Source: "stripe", ID: "evt_1", Type: "charge.succeeded"}
	fmt.Println(store.Put(ctx, event))
	fmt.Println(store.Put(ctx, event))
	fmt.Println(store.Work(ctx, func(_ context.Context, e webhook.Event) error {
		fmt.Println("handling", e.Type)
		stop()
		return nil
	}))
	// Output:
	// <nil>
	// webhook: duplicate event
	// handling charge.succeeded
	// context canceled
}

func Example_receiver() {
	ctx := context.Background()

	store, err := boltstore.Open("events.db", boltstore.Config{})
	if err != nil {
		log.Fatal(err)
	}
	handler, err := webhook.New(webhook.Config{
		Verifier: webhook.GitHub{Secrets: []string{os.Getenv("GITHUB_WEBHOOK_SECRET")}},
		Store:    store,
	})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("POST /github", handler)
	go func() { log.Fatal(http.ListenAndServe("localhost:8080", nil)) }()

	log.Fatal(store.Work(ctx, func(_ context.Context, e webhook.Event) error {
		log.Printf("%s event %s: %d bytes", e.Type, e.ID, len(e.Body))
		return nil // an error means "try again later"
	}))
}

func ExampleStore_SetAside() {
	store, err := boltstore.Open("events.db", boltstore.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for failure, err := range store.SetAside() {
		if err == nil {
			log.Printf("requeueing %s, which failed with: %s", failure.Event.ID, failure.Cause)
			err = store.Requeue(failure.Event.Source, failure.Event.ID)
		}
		if err != nil {
			log.Print(err)
		}
	}
}
