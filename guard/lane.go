package guard

import (
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/retrybudget"
)

// A lane is the stages that learn from attempts. A dependency has a main one, and one for each
// route that is set apart.
type lane struct {
	dep     *dependency
	budget  *retrybudget.Budget
	breaker *breaker.Breaker
	pacers  *pacers // of the main lane
	limiter *adaptive.Limiter
	apart   *apartRoute // nil for the main lane
}

func (l *lane) init(d *dependency, cfg *Config) {
	l.dep = d
	l.budget = validated(retrybudget.New(cfg.Retry))
	l.pacers = newPacers(d)
	l.limiter = validated(adaptive.New(l.limiterConfig(cfg)))
	l.breaker = validated(breaker.New(l.breakerConfig(cfg)))
}

func (l *lane) reconfigure(cfg *Config) {
	accepted(l.budget.Reconfigure(cfg.Retry))
	l.pacers.reconfigure(cfg)
	accepted(l.limiter.Reconfigure(l.limiterConfig(cfg)))
	accepted(l.breaker.Reconfigure(l.breakerConfig(cfg)))
}

func (l *lane) limiterConfig(cfg *Config) adaptive.Config {
	c := cfg.Limiter
	if cfg.Logger != nil || cfg.OnLimitChange != nil {
		c.OnChange = l.limitChanged
	}
	return c
}

func (l *lane) limitChanged(change adaptive.Change) {
	d, cfg := l.dep, l.dep.config()
	d.eventLog().limitChanged(change)
	if hook := cfg.Limiter.OnChange; hook != nil {
		hook(change)
	}
	if hook := cfg.OnLimitChange; hook != nil {
		hook(d.key, change)
	}
}

// breakerSettings makes a breaker eager unless the user has timed its probes. Each moment that it
// stays open after an outage loses calls which no protection would have had answered.
func breakerSettings(cfg *Config) breaker.Config {
	c := cfg.Breaker
	c.Eager = c.Eager || c.MinOpen == 0 && c.MaxOpen == 0
	return c
}

func (l *lane) breakerConfig(cfg *Config) breaker.Config {
	c := breakerSettings(cfg)
	c.OnChange = l.breakerChanged
	return c
}

func (l *lane) breakerChanged(change breaker.Change) {
	l.dep.tap.Ring()
	d, cfg := l.dep, l.dep.config()
	d.tripped.Store(change.To == breaker.Open && change.Reason == breaker.ReasonManual)
	switch change.To {
	case breaker.Open:
		d.keepFor(change.OpenFor)
	case breaker.Closed:
		l.limiter.Reset() // what it learnt during the outage says nothing about the dependency now
		d.routes.outageEnded()
	}
	d.eventLog().breakerChanged(change)
	if hook := cfg.Breaker.OnChange; hook != nil {
		hook(change)
	}
	if hook := cfg.OnBreakerChange; hook != nil {
		hook(d.key, change)
	}
}
