package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// The checks in this file ask whether a pod that has room would also start.

// newPod is a kind of pod that will be created on the nodes of a changed pool.
type newPod struct {
	*cluster.Workload
	pool *plan.Pool
	// replaces is nil for a DaemonSet's and a CronJob's, which come from their templates.
	replaces *cluster.Pod
	spec     *corev1.PodSpec
	// node is one of the pool's new nodes. It is nil if the pod will go to another pool.
	node *cluster.Node
}

// newPods leaves out GKE's add-ons, and what has no ready pod to lose.
func (c *checker) newPods() []newPod {
	var pods []newPod
	add := func(w *cluster.Workload, pool *plan.Pool, replaces *cluster.Pod, candidate fit.Candidate) {
		pod, nodes := newPod{Workload: w, pool: pool, replaces: replaces, spec: candidate.Spec}, c.futureNodes(pool.Target.NodePool, pool.Name)
		// A toleration is the fix for that blocker, and must not bring out another.
		if c.suitsAny(candidate, nodes) || c.suitsAny(candidate, c.futureNodes(pool.Target.NodePool, pool.FinalName)) || replaces != nil && c.has(finding.Untolerated.ID(w.ID())) {
			pod.node = nodes[0]
		}
		if replaces != nil || pod.node != nil {
			pods = append(pods, pod)
		}
	}
	for _, m := range slices.Concat(c.toMove, c.updated) {
		lifecycle := c.describe(m.Workload).Lifecycle
		if lifecycle != workload.Replicated || m.ManagedByGKE() || !slices.ContainsFunc(m.Pods, (*cluster.Pod).Ready) {
			continue
		}
		type kind struct {
			owner *cluster.Owner
			pool  string
			spec  *corev1.PodSpec
		}
		seen := map[kind]bool{}
		for _, pod := range m.podsToMove {
			of := kind{owner: pod.Owner(), pool: pod.Pool()}
			if of.owner == nil {
				of.spec = pod.Spec
			}
			if !seen[of] {
				seen[of] = true
				add(m.Workload, c.poolOf(pod), pod, fit.Replacement(c.State, pod))
			}
		}
	}
	for _, w := range c.workloads {
		for _, pool := range c.Plan.Pools {
			if willStartPods(w) && makesNodes(pool) {
				add(w, pool, nil, fit.FromTemplate(w.Owner))
			}
		}
	}
	return pods
}

// willStartPods reports whether the workload is a DaemonSet or a CronJob of the operator's that works at present.
func willStartPods(w *cluster.Workload) bool {
	switch {
	case w.Owner == nil || w.Owner.Template == nil || w.Owner.Deleting || w.ManagedByGKE():
		return false
	case w.Kind == cluster.KindDaemonSet:
		return len(w.Pods) == 0 || slices.ContainsFunc(w.Pods, (*cluster.Pod).Ready)
	}
	return w.Kind == cluster.KindCronJob && !w.Owner.Suspended
}

func (c *checker) checkReplacements() {
	pods := c.newPods()
	for _, pod := range pods {
		c.checkKubelet(pod)
	}
	for _, m := range c.toMove {
		c.checkSharedVolumes(m)
	}
	if c.Ask != nil {
		c.checkAdmission(pods)
	}
	if c.Ask != nil && !c.Settings.SkipImages {
		c.checkPullPods(pods)
		c.checkImages(pods)
	}
}

const (
	mayNotCreatePods = "you may not create pods"
	grantPodCreation = "docs/permissions.md has the optional role that allows it."
)

func (c *checker) checkAdmission(pods []newPod) {
	unchecked := c.gatherUnanswered("admission", "Whether the API server would create the replacements", "A dry run needs the right to create pods. "+grantPodCreation)
	// If time runs out, what has the most to lose has been asked about.
	pods = slices.Clone(pods)
	slices.SortStableFunc(pods, func(a, b newPod) int { return cmp.Compare(len(a.Pods), len(b.Pods)) })
	for _, pod := range pods {
		action := &cluster.DryRunPod{Kind: pod.Kind, Source: cluster.Key{Namespace: pod.Namespace, Name: pod.Name}}
		if pod.replaces != nil {
			action = cluster.DryRunOf(pod.replaces)
		} else if pod.Kind == cluster.KindCronJob {
			continue // Its next pod is admitted or refused whatever becomes of the pool.
		}
		c.ask(action, func(result cluster.Result) {
			switch quoted := display.Sentence(display.Shorten(result.Message)); {
			case drain.Refuses(result):
				c.about(finding.Admission, pod.Workload, "The API server would refuse a new pod of "+pod.Title()+": "+quoted, drain.AdmissionFix)
			case result.Fault == cluster.NoQuota && c.drained(cmp.Or(pod.replaces, &cluster.Pod{})) && drain.Surges(c.describe(pod.Workload), c.Settings.Surge):
				c.add(finding.SurgeQuota.ForWorkload(pod.Workload, "The API server would refuse the extra pod that --surge starts for "+pod.Title()+": "+quoted,
					"Raise the quota, or give --accept "+finding.Downtime.ID(pod.ID())+" to have its pod stopped first.").NeedingFix(OnlyWaits))
			case result.Fault != "" && result.Fault != cluster.NoQuota:
				unchecked.add(pod.ID(), cmp.Or(result.Message, mayNotCreatePods))
			}
		})
	}
}

// checkPullPods says for which of the workloads with downtime the run will not be able to pull ahead.
func (c *checker) checkPullPods(pods []newPod) {
	unchecked := c.gatherUnanswered("image-pulls", "Whether the new nodes can pull the images, before a workload with downtime is stopped",
		"The run goes on without, and the pull is then part of the downtime. It needs the right to create pods, and quota for one more. "+grantPodCreation)
	for _, pod := range pods {
		if pod.replaces == nil || !c.drained(pod.replaces) {
			continue
		}
		part := pod.replaces.Owner()
		if c.has(finding.Downtime.ID(pod.ID())) || part != nil && c.has(finding.Downtime.ID(part.ID())) {
			action := cluster.PullPodFor(pod.replaces, "dry-run", pod.replaces.Host())
			action.DryRun = true
			c.ask(action, func(result cluster.Result) {
				if result.Fault != "" {
					unchecked.add(pod.ID(), cmp.Or(result.Message, mayNotCreatePods))
				}
			})
		}
	}
}

// safeSysctls are those that every kubelet allows, from safeSysctls in its sysctl package.
var safeSysctls = strings.Fields(`kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.tcp_syncookies net.ipv4.ping_group_range
	net.ipv4.ip_unprivileged_port_start net.ipv4.ip_local_reserved_ports net.ipv4.tcp_keepalive_time net.ipv4.tcp_fin_timeout
	net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_rmem net.ipv4.tcp_wmem`)

// checkKubelet finds what the scheduler would let onto the new nodes, and their kubelets would then reject.
func (c *checker) checkKubelet(pod newPod) {
	if pod.node == nil {
		return
	}
	reject := func(because, fix string) {
		c.about(finding.Kubelet, pod.Workload, fmt.Sprintf("The new nodes of pool %s would reject the pods of %s, because %s.", pod.pool.FinalName, pod.Title(), because),
			fix+" If you accept this, its pods are stopped anyway.")
	}
	if os := pod.node.Labels[corev1.LabelOSStable]; pod.spec.OS != nil && string(pod.spec.OS.Name) != os && pod.replaces != nil {
		reject(fmt.Sprintf("they run %s and it needs %s", os, pod.spec.OS.Name), "Give it a node selector on "+corev1.LabelOSStable+", or keep the image type.")
	}
	allows := func(spec plan.Spec, name string) bool {
		return slices.ContainsFunc(spec.GetConfig().GetKubeletConfig().GetAllowedUnsafeSysctls(), func(pattern string) bool { return finding.Matcher(pattern)(name) })
	}
	var lost []string
	for _, sysctl := range cmp.Or(pod.spec.SecurityContext, &corev1.PodSecurityContext{}).Sysctls {
		// One that the pool does not allow today either must be safe in a newer kubelet than this list knows.
		name := strings.ReplaceAll(sysctl.Name, "/", ".")
		if !slices.Contains(safeSysctls, name) && allows(pod.pool.Original, name) && !allows(pod.pool.Target, name) {
			lost = append(lost, sysctl.Name)
		}
	}
	if lost != nil {
		reject("they no longer allow the sysctl "+strings.Join(lost, ", "), "Keep it in config.kubeletConfig.allowedUnsafeSysctls, a list that a change replaces whole.")
	}
}

// checkSharedVolumes finds a volume that would stay attached to an old node, for a pod that waits for the one that needs it.
func (c *checker) checkSharedVolumes(m workloadToMove) {
	if len(m.podsToMove) < 2 || c.describe(m.Workload).Lifecycle != workload.Replicated {
		return
	}
	nodeOf := map[workload.SingleNodeVolume]string{}
	for _, pod := range m.podsToMove {
		for _, volume := range workload.SingleNodeVolumes(c.State, pod) {
			if volume.Attaches && nodeOf[volume] == pod.Node {
				c.add(finding.SharedVolume.ForWorkload(m.Workload,
					fmt.Sprintf("The pods of %s share its %s, which only one node at a time can mount. A replacement could not start while another pod holds it on node %s.", m.Title(), volume, pod.Node),
					"Scale it to one replica for the run and accept its downtime, or give it a volume that several nodes can mount.").NeedingFix("If you accept this, one pod is evicted and the run waits."))
				return
			}
			nodeOf[volume] = pod.Node
		}
	}
}
