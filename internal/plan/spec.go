package plan

import (
	"encoding/json"
	"fmt"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Spec is a NodePool that can be stored as JSON without losing the fields that this build does not know.
type Spec struct{ *containerpb.NodePool }

type storedSpec struct {
	Protobuf []byte `json:"protobuf"`
	// Readable is for people and is never read back.
	Readable json.RawMessage `json:"readable"`
}

// MarshalJSON implements json.Marshaler.
func (s Spec) MarshalJSON() ([]byte, error) {
	binary, err := proto.MarshalOptions{Deterministic: true}.Marshal(s.NodePool)
	if err != nil {
		return nil, fmt.Errorf("encode pool %q: %w", s.GetName(), err)
	}
	readable, err := protojson.Marshal(withoutLongMetadata(s.NodePool))
	if err != nil {
		return nil, fmt.Errorf("encode pool %q: %w", s.GetName(), err)
	}
	return json.Marshal(storedSpec{binary, readable})
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Spec) UnmarshalJSON(data []byte) error {
	var stored storedSpec
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	s.NodePool = &containerpb.NodePool{}
	return proto.Unmarshal(stored.Protobuf, s.NodePool)
}

// longestReadable is the length of the longest metadata value that a stored Spec has twice.
const longestReadable = 4096

// withoutLongMetadata is the pool for the readable form of a Spec. Metadata is the one part of a pool that can be large,
// up to 512 KB, and the journal's copy has 1 MiB for the original and the target together. gzip looks back only 32 KiB,
// so a repeated value takes its full size each time.
func withoutLongMetadata(pool *containerpb.NodePool) *containerpb.NodePool {
	pool = proto.CloneOf(pool)
	for key, value := range pool.GetConfig().GetMetadata() {
		if len(value) > longestReadable {
			pool.Config.Metadata[key] = fmt.Sprintf("(%d bytes, stored only in the protobuf field)", len(value))
		}
	}
	return pool
}
