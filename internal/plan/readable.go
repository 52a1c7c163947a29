package plan

import (
	"fmt"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
)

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
