package boltstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"net/http"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/weir/weir/webhook"
)

// This file is the on-disk format, which docs/webhooks.md describes. Every later release must open
// what it writes: a change needs a new format number, an upgrade in Open and a new fixture.
const (
	format     = 1
	metaBucket = "weir.webhook"
	formatKey  = "format"
)

var tableNames = [...]string{"events", "ids", "queue", "aside", "handled"}

// tables are the buckets of one transaction.
type tables struct {
	events  *bbolt.Bucket // eventKey → event, until it is handled
	ids     *bbolt.Bucket // idKey → eventKey, until the id is forgotten
	queue   *bbolt.Bucket // due time, eventKey → entry
	aside   *bbolt.Bucket // eventKey → entry
	handled *bbolt.Bucket // consecutive number → time, idKey
}

func tablesOf(tx *bbolt.Tx) tables {
	bucket := func(i int) *bbolt.Bucket { return tx.Bucket([]byte(tableNames[i])) }
	return tables{events: bucket(0), ids: bucket(1), queue: bucket(2), aside: bucket(3), handled: bucket(4)}
}

// eventKey is an event's number in order of arrival.
type eventKey [8]byte

// number is big-endian so that keys sort by it.
func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func encodeTime(t time.Time) []byte { return number(uint64(t.UnixMicro())) }

func decodeTime(b []byte) time.Time { return time.UnixMicro(int64(binary.BigEndian.Uint64(b))) }

// idKey is a digest, so that an id of any length fits a key.
func idKey(source, id string) []byte {
	sum := sha256.Sum256(append(appendField(nil, source), id...))
	return sum[:]
}

// entry is the progress of an event that is queued or set aside.
type entry struct {
	key      eventKey
	due      time.Time // while queued
	id       []byte
	attempts int
	cause    string // of the last failure
}

func (e entry) queueKey() []byte { return append(encodeTime(e.due), e.key[:]...) }

func (e entry) value() []byte {
	return slices.Concat(e.id, number(uint64(e.attempts)), []byte(e.cause))
}

func (t tables) enqueue(e entry) error { return t.queue.Put(e.queueKey(), e.value()) }

var errDamaged = errors.New("the stored record is damaged")

func decodeEntry(key, value []byte) (entry, error) {
	if len(key) != len(eventKey{}) || len(value) < sha256.Size+8 {
		return entry{}, errDamaged
	}
	return entry{
		key:      eventKey(key),
		id:       bytes.Clone(value[:sha256.Size]),
		attempts: int(binary.BigEndian.Uint64(value[sha256.Size:])),
		cause:    string(value[sha256.Size+8:]),
	}, nil
}

func decodeQueued(key, value []byte) (entry, error) {
	if len(key) < 8 {
		return entry{}, errDamaged
	}
	e, err := decodeEntry(key[8:], value)
	e.due = decodeTime(key)
	return e, err
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// encodeEvent uses counted bytes, not JSON, which would alter text that is not UTF-8.
func encodeEvent(e webhook.Event) []byte {
	b := make([]byte, 0, len(e.Body)+1024)
	b = appendField(b, e.Source)
	b = appendField(b, e.ID)
	b = appendField(b, e.Type)
	b = appendField(b, encodeTime(e.Received))
	b = appendField(b, e.Body)
	for _, name := range slices.Sorted(maps.Keys(e.Header)) {
		for _, value := range e.Header[name] {
			b = appendField(appendField(b, name), value)
		}
	}
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// intact reports whether an event's record matches its checksum.
func intact(record []byte) bool {
	end := len(record) - crc32.Size
	return end >= 0 && crc32.ChecksumIEEE(record[:end]) == binary.BigEndian.Uint32(record[end:])
}

// decodeEvent copies what it returns, since record is valid only during its transaction.
func decodeEvent(record []byte) (webhook.Event, error) {
	const fixedFields = 5
	if !intact(record) {
		return webhook.Event{}, errDamaged
	}
	var fields [][]byte
	for rest := record[:len(record)-crc32.Size]; len(rest) > 0; {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return webhook.Event{}, errDamaged
		}
		fields = append(fields, rest[n:n+int(size)])
		rest = rest[n+int(size):]
	}
	if len(fields) < fixedFields || (len(fields)-fixedFields)%2 != 0 || len(fields[3]) != 8 {
		return webhook.Event{}, errDamaged
	}
	e := webhook.Event{
		Source: string(fields[0]), ID: string(fields[1]), Type: string(fields[2]),
		Received: decodeTime(fields[3]).UTC(), Body: bytes.Clone(fields[4]), Header: make(http.Header),
	}
	for pair := range slices.Chunk(fields[fixedFields:], 2) {
		name := string(pair[0])
		e.Header[name] = append(e.Header[name], string(pair[1]))
	}
	return e, nil
}
