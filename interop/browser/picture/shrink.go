package main

import (
	"bytes"
	"cmp"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"slices"
)

// shrink re-encodes a PNG in its 256 commonest colours, which is plenty for a flat page.
func shrink(screenshot []byte) ([]byte, error) {
	src, err := png.Decode(bytes.NewReader(screenshot))
	if err != nil {
		return nil, err
	}
	bounds := src.Bounds()
	uses := make(map[color.Color]int)
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			uses[src.At(x, y)]++
		}
	}
	colours := slices.SortedFunc(maps.Keys(uses), func(a, b color.Color) int { return cmp.Compare(uses[b], uses[a]) })
	dst := image.NewPaletted(bounds, colours[:min(len(colours), 256)])
	draw.Draw(dst, bounds, src, image.Point{}, draw.Src)

	var out bytes.Buffer
	err = (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&out, dst)
	return out.Bytes(), err
}
