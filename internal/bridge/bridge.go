// Package bridge lets one package of this module call into another, which exports nothing for it.
// A function is known by its type, so that must name a type of the package that offers it.
package bridge

import "reflect"

// offers is written only while packages initialise.
var offers = map[reflect.Type]any{}

// Offer makes f the function of its type. Call it from an init function.
func Offer[F any](f F) { offers[reflect.TypeFor[F]()] = f }

// Take returns the function of type F. It panics if none was offered.
func Take[F any]() F { return offers[reflect.TypeFor[F]()].(F) }
