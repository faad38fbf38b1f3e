// Package metrics exports what weir decides to Prometheus. Each function returns a collector for
// one part, to register on your own registry:
//
//	registry.MustRegister(metrics.Transport("payments", rt))
//
// A collector reads the part's Stats when it is scraped, so it adds nothing to a call.
//
// The name becomes the label "name", which lets any number of parts share a registry. Parts that
// export different metrics, such as the limiter and the breaker of one database, may share a name.
// Registering fails if the name is taken or is not UTF-8, or if the part is nil. To replace a part,
// unregister its collector first.
//
// Metrics of outbound calls start with adaptive_ and also have the label "dependency". Those of a
// server's admission start with webhook_ingress_, those of a webhook route with webhook_, and those
// of rate limits with ratelimit_.
package metrics
