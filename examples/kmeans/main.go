// This job finds k clusters among the points of a CSV file, and prints each one's center and size.
//
//	shoal run examples/kmeans examples/kmeans/points.csv -p k=3 -p rounds=5
package main

import (
	"errors"
	"math"

	"github.com/shoalmr/shoal/jobs/mr"
)

type point struct{ X, Y float64 }

// cluster is a sum of points, which gives their mean at the end.
type cluster struct {
	Sum  point
	Size int64
}

func (c cluster) add(other cluster) cluster {
	return cluster{point{c.Sum.X + other.Sum.X, c.Sum.Y + other.Sum.Y}, c.Size + other.Size}
}

// centers has each center with the number of its points.
type centers = mr.Data[point, int64]

func main() { mr.Main(job) }

func job(p *mr.Plan) {
	k, rounds := mr.Param(p, "k", 2), mr.Param(p, "rounds", 10)
	if k < 1 || rounds < 1 {
		p.Fail(errors.New("k and rounds must be at least 1"))
	}
	points := mr.CSV[point](p, 0)

	// Start from k points at random: those that draw the highest numbers. --seed gives others.
	current := mr.Top(mr.Map(points, func(pt point, out *mr.Out[point, int64]) error {
		out.Emit(pt, out.Rand().Int64())
		return nil
	}), k)

	// The loop only describes steps. They run later, as one job.
	for range rounds {
		current = improve(points, current)
	}
	mr.Sort(current).WriteCSV("x", "y", "points")

	p.Sample("x,y\n0,0\n1,1\n2,2\n10,10\n11,11\n")
	p.Expect(`
		x,y,points
		1,1,3
		10.5,10.5,2
	`)
}

// improve moves each center to the mean of the points that are nearest to it.
func improve(points mr.Data[point, mr.None], current centers) centers {
	// There are few centers, so every task gets them all.
	side := mr.Broadcast(current)
	assigned := mr.Map(points.With(side), func(pt point, out *mr.Out[int, cluster]) error {
		nearest, least := 0, math.Inf(1)
		for i, center := range side.All(out) {
			dx, dy := pt.X-center.Key.X, pt.Y-center.Key.Y
			if distance := dx*dx + dy*dy; distance < least {
				nearest, least = i, distance
			}
		}
		out.Emit(nearest, cluster{pt, 1})
		return nil
	})
	return mr.MapPairs(mr.Fold(assigned, cluster.add), func(_ int, c cluster, out *mr.Out[point, int64]) error {
		out.Emit(point{c.Sum.X / float64(c.Size), c.Sum.Y / float64(c.Size)}, c.Size)
		return nil
	})
}
