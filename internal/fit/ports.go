package fit

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

const anyAddress = "0.0.0.0"

// hostPorts are the ports that a pod holds on its node for as long as it runs, with the API server's defaults.
func hostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if spec.HostNetwork {
				port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
			}
			if port.HostPort > 0 {
				port.Protocol, port.HostIP = cmp.Or(port.Protocol, corev1.ProtocolTCP), cmp.Or(port.HostIP, anyAddress)
				ports = append(ports, port)
			}
		}
	}
	for i := range spec.InitContainers {
		if policy := spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return ports
}

// takenPort is a host port of the candidate that is in use on the node, or zero.
func (q *query) takenPort(n *cluster.Node) int32 {
	if len(q.ports) == 0 {
		return 0
	}
	for pod := range q.podsOn(n) {
		for _, used := range hostPorts(pod.Spec) {
			for _, wanted := range q.ports {
				sameAddress := used.HostIP == wanted.HostIP || used.HostIP == anyAddress || wanted.HostIP == anyAddress
				if sameAddress && used.HostPort == wanted.HostPort && used.Protocol == wanted.Protocol {
					return wanted.HostPort
				}
			}
		}
	}
	return 0
}
