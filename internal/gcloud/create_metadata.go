package gcloud

import (
	"fmt"
	"maps"
	"slices"

	"poolmigrate/internal/plan"
)

// sayMetadata has gcloud read from a file each value that is hidden, or that has several lines. The file of a hidden
// value is left for the operator to write, so that gcloud fails rather than create a pool without the value.
func (c *creation) sayMetadata() {
	metadata := c.unsaid.Config.Metadata
	var items []string
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		file := fmt.Sprintf("%s-metadata-%d.txt", c.name, len(items)+1)
		switch {
		case !printable(key):
			continue
		case !c.showsMetadata && plan.MayBeSecret(key):
			c.files = append(c.files, comment(fmt.Sprintf("First write the value of metadata %s to %s. It is shown only with --commands.", key, file)))
		case !printable(metadata[key]):
			c.files = append(c.files, "(umask 077; "+writeCommand(file, metadata[key])+")")
		default:
			continue
		}
		items = append(items, key+"="+file)
		delete(metadata, key)
	}
	if items != nil {
		c.flags = append(c.flags, "--metadata-from-file="+gcloudList(items))
	}
}
