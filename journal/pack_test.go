package journal

import (
	"bytes"
	"crypto/rand"
	"errors"
	"testing"
)

func TestADamagedCopyIsNeverTakenForAMissingOrAGoodOne(t *testing.T) {
	whole := sample(t).Bytes()
	packed, err := Pack(whole)
	if err != nil {
		t.Fatal(err)
	}
	for _, good := range []Packed{packed, {Gzip: packed.Gzip}} {
		if data, err := good.Unpack(); err != nil || !bytes.Equal(data, whole) {
			t.Errorf("with digest %q: %v", good.Digest, err)
		}
	}
	damaged := []Packed{{Gzip: compress(nil)}, {Gzip: whole}, {compress(lines(whole)[0]), packed.Digest}}
	for length := range len(packed.Gzip) {
		damaged = append(damaged, Packed{Gzip: packed.Gzip[:length]})
	}
	for i, copied := range damaged {
		if data, err := copied.Unpack(); data != nil || !errors.Is(err, ErrCopyDamaged) {
			t.Errorf("copy %d gave %d bytes and %v", i, len(data), err)
		}
	}
}

func TestADigestMatchesOnlyAJournalThatHasAllOfIt(t *testing.T) {
	base := sample(t).Bytes()
	mine, theirs := extended(t, base, "mine").Bytes(), extended(t, base, "more", "more").Bytes()
	if digest := DigestOf(mine); !digest.IsPrefixOf(mine) || !DigestOf(base).IsPrefixOf(mine) || digest.IsPrefixOf(base) || digest.IsPrefixOf(theirs) {
		t.Errorf("digest %s is wrong", digest)
	}
	for _, digest := range []Digest{"", "0", "-1:", "x:y"} {
		if digest.IsPrefixOf(mine) {
			t.Errorf("%q matched", digest)
		}
	}
}

func TestPackRefusesWhatCouldNotBeStoredOrReadBack(t *testing.T) {
	random := make([]byte, MaxPacked)
	_, _ = rand.Read(random) // It never returns an error.
	for _, data := range [][]byte{random, make([]byte, maxUnpacked+1)} {
		var tooLarge *TooLargeError
		if _, err := Pack(data); !errors.As(err, &tooLarge) || tooLarge.Size <= tooLarge.Limit {
			t.Errorf("%d bytes gave %v", len(data), err)
		}
	}
}
