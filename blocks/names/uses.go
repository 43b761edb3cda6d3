package names

import (
	"slices"

	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/member"
)

var useTable = db.Table[[]uses]("nu") // by a block's position

// uses counts how often the files with one policy, live or in the trash, use a block.
type uses struct {
	_      struct{} `cbor:",toarray"`
	Policy place.Policy
	Count  int
}

func use(tx *db.Tx, file *File, change int) {
	if file == nil {
		return
	}
	for _, ref := range file.Manifest.Blocks {
		at := ref.ID.Position()
		all, _ := useTable.Get(tx, at[:])
		i := slices.IndexFunc(all, func(u uses) bool { return u.Policy == file.Policy })
		if i < 0 {
			i, all = len(all), append(all, uses{Policy: file.Policy})
		}
		if all[i].Count += change; all[i].Count <= 0 {
			all = slices.Delete(all, i, i+1)
		}
		if len(all) == 0 {
			useTable.Delete(tx, at[:])
		} else {
			useTable.Put(tx, at[:], all)
		}
	}
}

// Wanted returns the policies of the files, live or in the trash, that use a block.
func Wanted(tx *db.Tx, at member.Position) (policies []place.Policy) {
	all, _ := useTable.Get(tx, at[:])
	for _, u := range all {
		policies = append(policies, u.Policy)
	}
	return policies
}
