package live

import (
	"context"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
	authv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/cluster"
)

// permissions finds what a run would be denied. Access reviews store nothing, but an audit log lists each as a create,
// so an administrator is recognized with a single one. A rules review would be one call for everyone, but it cannot see
// what IAM grants.
func (s *surveyor) permissions(ctx context.Context, kinds []*kind) {
	admin, err := s.allowed(ctx, authv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"})
	var denied []string
	if admin {
		s.podCreation.set(metav1.NamespaceAll, true)
	} else if err == nil {
		denied, err = s.denied(ctx, s.neededAccess(kinds))
	}
	if err != nil {
		s.unread(cluster.TopicPermissions, withoutURL(err).Error())
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.facts.Denied = denied
}

func (s *surveyor) denied(ctx context.Context, needs []authv1.ResourceAttributes) ([]string, error) {
	denied := make([]string, len(needs))
	var reviews errgroup.Group
	reviews.SetLimit(mostCloudReads)
	for i, need := range needs {
		reviews.Go(func() error {
			allowed, err := s.allowed(ctx, need)
			if !allowed {
				denied[i] = need.Verb + " " + path.Join(need.Resource, need.Subresource)
				if need.Namespace != "" {
					denied[i] += " in " + need.Namespace
				}
			}
			return err
		})
	}
	err := reviews.Wait()
	return slices.DeleteFunc(denied, func(name string) bool { return name == "" }), err
}

func (c *Client) allowed(ctx context.Context, access authv1.ResourceAttributes) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeCallLimit)
	defer cancel()
	review := &authv1.SelfSubjectAccessReview{Spec: authv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &access}}
	review, err := c.kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// neededAccess leaves lists out: the State could not have been read without them.
func (s *surveyor) neededAccess(kinds []*kind) []authv1.ResourceAttributes {
	needs := []authv1.ResourceAttributes{
		{Verb: "patch", Resource: "nodes"},
		{Verb: "create", Resource: "pods", Subresource: "eviction"},
		{Verb: "create", Group: "coordination.k8s.io", Resource: "leases", Namespace: s.lockNamespace},
		{Verb: "get", Group: "coordination.k8s.io", Resource: "leases", Namespace: s.lockNamespace, Name: leaseName},
		{Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Namespace: s.lockNamespace, Name: leaseName},
	}
	for _, verb := range []string{"get", "list", "create", "update"} {
		needs = append(needs, authv1.ResourceAttributes{Verb: verb, Resource: "configmaps", Namespace: s.lockNamespace})
	}
	if s.survey.EditsPods {
		needs = append(needs, authv1.ResourceAttributes{Verb: "patch", Resource: "pods"})
	}
	for _, k := range kinds {
		access := authv1.ResourceAttributes{Verb: "watch", Group: k.client.APIVersion().Group, Resource: k.resource}
		if k.topic == required {
			needs = append(needs, access)
		}
		if s.survey.EditsWorkloads && slices.Contains([]string{"deployments", "replicasets", "statefulsets", "daemonsets", "cronjobs"}, k.resource) {
			access.Verb = "patch"
			needs = append(needs, access)
		}
	}
	return needs
}
