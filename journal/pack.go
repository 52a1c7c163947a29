package journal

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// MaxPacked is the size of the largest copy. Kubernetes allows the data of a ConfigMap 1 MiB.
const MaxPacked = 1 << 20

// maxUnpacked bounds the memory that reading a copy can take.
const maxUnpacked = 64 << 20

// TooLargeError says that a journal does not fit in its copy.
type TooLargeError struct{ Size, Limit int }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the journal is too large for its ConfigMap: it takes %s, and the limit is %s", KiB(e.Size), KiB(e.Limit))
}

// KiB writes a size, rounded up.
func KiB(size int) string { return fmt.Sprintf("%d KiB", (size+1023)/1024) }

// Digest is the length and the SHA-256 of a journal. It is stored beside the copy, so that it still says what the copy
// had after the copy is damaged.
type Digest string

// DigestOf returns the digest of a journal.
func DigestOf(data []byte) Digest {
	return Digest(fmt.Sprintf("%d:%x", len(data), sha256.Sum256(data)))
}

// IsPrefixOf reports whether data has all of the journal that the digest was made from.
func (d Digest) IsPrefixOf(data []byte) bool {
	text, _, _ := strings.Cut(string(d), ":")
	length, err := strconv.Atoi(text)
	return err == nil && length >= 0 && length <= len(data) && DigestOf(data[:length]) == d
}

// Packed is a journal as the cluster stores it. A copy may have no Digest.
type Packed struct {
	Gzip   []byte
	Digest Digest
}

// Pack makes the copy of a journal. It fails with a TooLargeError if the copy could not be stored or read back.
func Pack(data []byte) (Packed, error) {
	if len(data) > maxUnpacked {
		return Packed{}, &TooLargeError{len(data), maxUnpacked}
	}
	compressed := compress(data)
	if len(compressed) > MaxPacked {
		return Packed{}, &TooLargeError{len(compressed), MaxPacked}
	}
	return Packed{compressed, DigestOf(data)}, nil
}

// PackedSize is how much of a copy the data takes.
func PackedSize(data []byte) int { return len(compress(data)) }

func compress(data []byte) []byte {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	// Only the destination can make these fail, and a buffer never does.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return compressed.Bytes()
}

// Unpack returns the journal, or ErrCopyDamaged. It never returns an empty one, which would pass for a missing copy.
func (p Packed) Unpack() ([]byte, error) {
	var data []byte
	reader, err := gzip.NewReader(bytes.NewReader(p.Gzip))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, maxUnpacked+1))
	}
	switch {
	case len(p.Gzip) == 0, err == nil && len(data) == 0:
		return nil, fmt.Errorf("%w: it is empty", ErrCopyDamaged)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrCopyDamaged, err)
	case len(data) > maxUnpacked:
		return nil, fmt.Errorf("%w: it unpacks to more than %s", ErrCopyDamaged, KiB(maxUnpacked))
	case p.Digest != "" && !p.Digest.IsPrefixOf(data):
		return nil, fmt.Errorf("%w: it does not match its checksum", ErrCopyDamaged)
	}
	return data, nil
}
