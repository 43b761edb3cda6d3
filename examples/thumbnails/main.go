// This job makes a thumbnail of each GIF, JPEG and PNG image in a folder and below it.
//
//	shoal run examples/thumbnails photos -o thumbnails -p size=128
package main

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	_ "image/gif" // for image.Decode
	_ "image/jpeg"
	"image/png"

	"github.com/shoalmr/shoal/jobs/mr"
)

func main() { mr.Main(job) }

func job(p *mr.Plan) {
	size := mr.Param(p, "size", 128)
	if size < 1 {
		p.Fail(errors.New("size must be at least 1"))
	}
	// Each file is one record, and each pair becomes a file: its path and its content.
	mr.WriteFiles(mr.Map(p.Files(0), func(f mr.File, out *mr.Out[string, []byte]) error {
		picture, _, err := image.Decode(bytes.NewReader(f.Data))
		if errors.Is(err, image.ErrFormat) {
			out.Count("other_files", 1)
			return nil
		} else if err != nil {
			return err // fails the job, and names the file
		}
		var encoded bytes.Buffer
		if err := png.Encode(&encoded, shrink(picture, size)); err != nil {
			return err
		}
		// The old extension stays, or cat.jpg and cat.gif would get one name.
		out.Emit(f.Name+".png", encoded.Bytes())
		return nil
	}))
}

// shrink fits a picture within a square, keeping its shape.
func shrink(picture image.Image, size int) image.Image {
	from := picture.Bounds()
	longest := max(from.Dx(), from.Dy())
	if longest <= size {
		return picture
	}
	width, height := max(from.Dx()*size/longest, 1), max(from.Dy()*size/longest, 1)
	small := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			area := image.Rect(x*from.Dx()/width, y*from.Dy()/height, (x+1)*from.Dx()/width, (y+1)*from.Dy()/height)
			small.Set(x, y, average(picture, area.Add(from.Min)))
		}
	}
	return small
}

func average(picture image.Image, area image.Rectangle) color.Color {
	var sum [4]uint64
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			r, g, b, a := picture.At(x, y).RGBA()
			sum = [4]uint64{sum[0] + uint64(r), sum[1] + uint64(g), sum[2] + uint64(b), sum[3] + uint64(a)}
		}
	}
	n := uint64(area.Dx() * area.Dy())
	return color.RGBA64{R: uint16(sum[0] / n), G: uint16(sum[1] / n), B: uint16(sum[2] / n), A: uint16(sum[3] / n)}
}
