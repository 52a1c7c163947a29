package live

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"poolmigrate/internal/cluster"
)

const (
	// pageSize bounds how many full objects are in memory at once.
	pageSize      = 500
	kubeListLimit = time.Minute
	kubeCallLimit = 15 * time.Second
	shortestWatch = 10 * time.Second
)

// informer follows one kind. It is both the source and the store of a client-go Reflector, so that each object is
// converted as it arrives and the State is the only cache.
type informer struct {
	kind  *kind
	inbox *inbox
	// listed is called after every list. Watching waits for mayWatch, so that a role that can only list still gets
	// one complete reading.
	listed     func()
	mayWatch   <-chan struct{}
	everListed bool
}

// run returns when a call fails or the context ends.
func (in *informer) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	source := &cache.ListWatch{
		ListWithContextFunc: in.list,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			select {
			case <-in.mayWatch:
			case <-ctx.Done():
			}
			options.Watch = true
			stream, err := in.kind.client.Get().Resource(in.kind.resource).VersionedParams(&options, metav1.ParameterCodec).Watch(ctx)
			if err != nil {
				// The Reflector would go on trying in silence.
				fail(err)
			}
			return stream, err
		},
	}
	reflector := cache.NewReflectorWithOptions(pagedSource{source}, nil, in, cache.ReflectorOptions{Name: in.kind.resource})
	// With no error the watch's history has run out. Listing again is routine, unless it is all that ever works.
	for ended := (time.Time{}); ctx.Err() == nil; ended = time.Now() {
		if err := reflector.ListAndWatchWithContext(ctx); err != nil {
			fail(err)
		} else if time.Since(ended) < shortestWatch {
			fail(errors.New("the watch keeps breaking off"))
		}
	}
	return context.Cause(ctx)
}

// pagedSource turns streaming lists off. Older servers lack them, and the Reflector's fallback holds a whole list.
type pagedSource struct{ *cache.ListWatch }

func (pagedSource) IsWatchListSemanticsUnSupported() bool { return true }

// converted is a list of entries, in the form in which a Reflector carries it from list to Replace.
type converted struct {
	metav1.TypeMeta
	entries map[cluster.Key]*entry
}

func (c *converted) DeepCopyObject() runtime.Object { return new(*c) }

func (in *informer) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &converted{entries: map[cluster.Key]*entry{}}
	version, err := eachListed(ctx, in.kind.client, in.kind.resource, func(object metav1.Object) {
		all.entries[keyOf(object)] = in.kind.convert(object)
	})
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}, Items: []runtime.RawExtension{{Object: all}}}, err
}

// Replace implements cache.ReflectorStore.
func (in *informer) Replace(items []any, _ string) error {
	in.inbox.post(func(n *pendingChanges) {
		n.batches[in.kind] = &batch{entries: items[0].(*converted).entries, complete: true}
	})
	in.everListed = true
	in.listed()
	return nil
}

// Add implements cache.ReflectorStore.
func (in *informer) Add(item any) error {
	object := item.(metav1.Object)
	in.inbox.object(in.kind, keyOf(object), in.kind.convert(object))
	return nil
}

// Update implements cache.ReflectorStore.
func (in *informer) Update(item any) error { return in.Add(item) }

// Delete implements cache.ReflectorStore.
func (in *informer) Delete(item any) error {
	in.inbox.object(in.kind, keyOf(item.(metav1.Object)), nil)
	return nil
}

// Resync implements cache.ReflectorStore. There is no resync period, so it is never called.
func (*informer) Resync() error { return nil }

// eachListed visits every object of a resource as it is now, not as some cache has it, and returns the list's version.
func eachListed[T metav1.Object](ctx context.Context, client rest.Interface, resource string, visit func(T)) (string, error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, err := client.Get().Resource(resource).VersionedParams(&options, metav1.ParameterCodec).Timeout(kubeListLimit).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error { visit(item.(T)); return nil }); err != nil {
			return "", err
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

func keyOf(object metav1.Object) cluster.Key {
	return cluster.Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func compareKeys(a, b cluster.Key) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
