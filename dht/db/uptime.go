package db

import "time"

const housekeepingEvery = time.Minute

var uptimeTable = Table[time.Duration]("du")

// Uptime is how long this peer has run, over all its starts. Waiting periods
// count it, so no wrong clock ends one early, and a crash only lengthens them.
func (d *DB) Uptime() time.Duration { return d.earlierRuns + time.Since(d.opened) }

func (d *DB) saveUptime() {
	err := d.Update(func(tx *Tx) error {
		uptimeTable.Put(tx, nil, d.Uptime())
		return nil
	})
	if err == nil {
		_ = d.Sync() // time that is not counted harms nothing
	}
}

func (d *DB) keepHouse() {
	for {
		select {
		case <-d.closing:
			return
		case <-time.After(housekeepingEvery):
			d.saveUptime()
			d.reserve.restore()
		}
	}
}
