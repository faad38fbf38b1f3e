// Package soak holds one test, which sends seeded calls through the transport to misbehaving
// servers on loopback, and checks that nothing leaks, is lost or is sent twice.
//
//	go test ./internal/soak -v -timeout 1h -calls 1000000 -seed 1
package soak
