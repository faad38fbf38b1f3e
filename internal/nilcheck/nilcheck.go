// Package nilcheck finds a nil pointer in an interface. That is not equal to nil, so it would pass
// for a setting and then panic at the first call.
package nilcheck

import "reflect"

// Typed reports whether v holds a nil pointer or function. It is false for a nil interface.
func Typed(v any) bool {
	held := reflect.ValueOf(v)
	return (held.Kind() == reflect.Pointer || held.Kind() == reflect.Func) && held.IsNil()
}

// Missing reports whether v is nil in either way.
func Missing(v any) bool { return v == nil || Typed(v) }
