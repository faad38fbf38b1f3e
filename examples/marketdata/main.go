// Command marketdata takes a service through slowdown, overload and outage on loopback sockets, and
// shows a plain HTTP client and a weir client side by side. The code to copy is in client.go.
package main

import (
	"context"
	"log"
	"os"
)

func main() {
	ctx := context.Background()
	d, err := newDemo(ctx, badDay, loopback)
	if err == nil {
		err = d.play(ctx, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}
