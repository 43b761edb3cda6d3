// This job joins two CSV files, customers and orders, and adds up the sales in each country.
//
//	shoal run examples/join examples/join/customers.csv examples/join/orders.csv
package main

import "github.com/shoalmr/shoal/jobs/mr"

// A field takes the column of its name. Other columns are left out.
type (
	customer struct {
		ID      int
		Country string
	}
	order struct {
		CustomerID int
		Cents      int64
	}
)

type sales struct{ Orders, Cents int64 }

func main() { mr.Main(job) }

func job(p *mr.Plan) {
	// Inputs are numbered as on the command line. Both sides get the customer as their key.
	countries := mr.Map(mr.CSV[customer](p, 0), func(c customer, out *mr.Out[int, string]) error {
		out.Emit(c.ID, c.Country)
		return nil
	})
	amounts := mr.Map(mr.CSV[order](p, 1), func(o order, out *mr.Out[int, int64]) error {
		out.Emit(o.CustomerID, o.Cents)
		return nil
	})

	// Join leaves out a key that only one side has. To see those too, use mr.CoGroup.
	sold := mr.MapPairs(mr.Join(countries, amounts), func(_ int, j mr.Joined[string, int64], out *mr.Out[string, sales]) error {
		out.Emit(j.Left, sales{Orders: 1, Cents: j.Right})
		return nil
	})
	mr.Fold(sold, func(a, b sales) sales {
		return sales{a.Orders + b.Orders, a.Cents + b.Cents}
	}).WriteCSV("country", "orders", "cents")

	p.Sample("id,country\n1,Kenya\n2,Peru\n3,Kenya\n", "customer_id,cents\n1,500\n2,120\n3,250\n")
	p.Expect(`
		country,orders,cents
		Kenya,2,750
		Peru,1,120
	`)
}
