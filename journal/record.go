// Package journal keeps the record of a run: JSON Lines, each with a format version, a sequence number and a CRC that
// is chained to the line before. Reading gives exactly what was appended, less at most one interrupted write, or an
// error. The package knows nothing of what the records mean.
package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

// format changes whenever an older program could misread what a newer one writes.
const format = 1

// The reasons for which a journal cannot be read.
var (
	ErrDamaged     = errors.New("the journal is damaged")
	ErrNewerFormat = errors.New("the journal was written by a newer poolmigrate")
)

// Record is one entry. Seq counts from 1.
type Record struct {
	Seq  int             `json:"seq"`
	Time time.Time       `json:"time"`
	Kind string          `json:"kind"`
	Data json.RawMessage `json:"data"`
}

type envelope struct {
	Format int `json:"format"`
	Record
}

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	sealLength = len(seal(0))
)

// seal ends a line. The CRC covers every earlier byte of the line, and starts from the CRC of the line before.
func seal(crc uint32) []byte { return fmt.Appendf(nil, `,"crc":"%08x"}`+"\n", crc) }

// opening is how the line of a record begins.
func opening(seq int) []byte { return fmt.Appendf(nil, `{"format":%d,"seq":%d,`, format, seq) }

// chain is a run of good lines from the start of a journal.
type chain struct {
	data    []byte
	records []Record
	crc     uint32
}

// encode returns the line that would follow the chain.
func (c *chain) encode(at time.Time, kind string, data json.RawMessage) ([]byte, error) {
	object, err := json.Marshal(envelope{format, Record{len(c.records) + 1, at.UTC(), kind, data}})
	if err != nil {
		return nil, fmt.Errorf("encode journal record %q: %w", kind, err)
	}
	body := object[:len(object)-1]
	return append(body, seal(crc32.Update(c.crc, castagnoli, body))...), nil
}

// extend adds the line if it is the one that follows the chain.
func (c *chain) extend(line []byte) bool {
	if len(line) < sealLength {
		return false
	}
	body := line[:len(line)-sealLength]
	crc := crc32.Update(c.crc, castagnoli, body)
	var read envelope
	if !bytes.Equal(line[len(body):], seal(crc)) || json.Unmarshal(line, &read) != nil ||
		read.Format != format || read.Seq != len(c.records)+1 {
		return false
	}
	c.data, c.records, c.crc = append(c.data, line...), append(c.records, read.Record), crc
	return true
}

// scan reads the good lines. Without an error, whatever follows them is a torn write.
func scan(data []byte) (chain, error) {
	var good chain
	for line := range bytes.Lines(data) {
		if !good.extend(line) {
			return good, diagnose(line, data[len(good.data):], len(good.records)+1)
		}
	}
	return good, nil
}

// diagnose returns nil if a bad line, with which rest begins, can be the one write that a crash interrupted.
func diagnose(line, rest []byte, seq int) error {
	var versioned struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(line, &versioned) == nil && versioned.Format > format {
		return fmt.Errorf("%w (format %d; this one reads format %d): upgrade poolmigrate", ErrNewerFormat, versioned.Format, format)
	}
	// Each write is synced before the next begins, so any sign of a later one shows that this one was once whole. That
	// includes a later record on the same line, which is what a damaged or missing line leaves.
	if len(rest) > len(line) || bytes.Contains(line, opening(seq+1)) {
		return fmt.Errorf("%w at line %d", ErrDamaged, seq)
	}
	return nil
}

// Parse returns the records in data, leaving out a torn last write.
func Parse(data []byte) ([]Record, error) {
	good, err := scan(data)
	if err != nil {
		return nil, err
	}
	return good.records, nil
}
