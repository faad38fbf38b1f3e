// Package compare sets weir beside the libraries that a Go team would otherwise pick: scores
// against a modelled dependency, the cost of a call, and a check of the model on real sockets.
//
// It consists of tests, because virtual time needs a *testing.T. In this directory,
//
//	go test -timeout 0 -benchtime 100ms -tables scores,cost
//
// prints Markdown tables. docs/benchmarks.md gives the method and the other flags.
package compare
