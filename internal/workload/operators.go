package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
)

// Operator says how to read the health of a database from its operator's custom resource.
type Operator struct {
	Name string
	// Group and Resource are those of the custom resource.
	Group, Resource string
	// NameLabel is the pod label that names the custom resource. OtherPods is a selector for the pods that have it and
	// are not the database's.
	NameLabel, OtherPods string
	// OwnerKind finds the custom resource by the pods' owner. It is empty if other operators have a kind of that name.
	OwnerKind string
	// Leader are selectors for the pod that moves last.
	Leader  []string
	Healthy []Expectation
}

// Expectation is a field that must have a Value, or the same value as the field SameAs. Fields are in JSONPath.
type Expectation struct{ Field, Value, SameAs string }

// Operators are those that pace a drain with no configuration. A new row also needs its line in docs/databases.md, and
// its resource in the role of docs/permissions.md.
var Operators = []Operator{
	{
		Name: "CloudNativePG", Group: "postgresql.cnpg.io", Resource: "clusters", NameLabel: "cnpg.io/cluster",
		Leader: []string{"cnpg.io/instanceRole=primary", "role=primary"},
		Healthy: []Expectation{
			{Field: "status.phase", Value: "Cluster in healthy state"},
			{Field: "status.readyInstances", SameAs: "spec.instances"},
			{Field: "status.currentPrimary", SameAs: "status.targetPrimary"},
		},
	},
	{
		Name: "Zalando", Group: "acid.zalan.do", Resource: "postgresqls", NameLabel: "cluster-name", OtherPods: "application!=spilo,!spilo-role",
		OwnerKind: "postgresql", Leader: []string{"spilo-role in (master, primary)"},
		Healthy: []Expectation{{Field: "status.PostgresClusterStatus", Value: "Running"}},
	},
	{
		Name: "Strimzi", Group: "kafka.strimzi.io", Resource: "kafkas", NameLabel: "strimzi.io/cluster", OtherPods: "strimzi.io/kind,strimzi.io/kind!=Kafka",
		Healthy: []Expectation{{Field: `status.conditions[?(@.type=="Ready")].status`, Value: "True"}},
	},
	{
		Name: "ECK", Group: "elasticsearch.k8s.elastic.co", Resource: "elasticsearches", NameLabel: "elasticsearch.k8s.elastic.co/cluster-name",
		OwnerKind: "Elasticsearch",
		Healthy:   []Expectation{{Field: "status.health", Value: "green"}},
	},
	{
		Name: "Percona XtraDB", Group: "pxc.percona.com", Resource: "perconaxtradbclusters", NameLabel: "app.kubernetes.io/instance",
		OtherPods: "app.kubernetes.io/name!=percona-xtradb-cluster", OwnerKind: "PerconaXtraDBCluster",
		Healthy: []Expectation{{Field: "status.state", Value: "ready"}},
	},
}

// Database is the custom resource of one of the Operators.
type Database struct {
	*Operator
	Object cluster.Key
}

// databaseOf is nil for a workload that is none. An operator's Deployments, such as its connection poolers, hold no data.
func databaseOf(w *cluster.Workload) *Database {
	if w.Owner != nil && w.Kind != cluster.KindStatefulSet || w.Kind == cluster.KindPod {
		return nil
	}
	podLabels := labelsOf(w)
	for i := range Operators {
		operator := &Operators[i]
		name := podLabels[operator.NameLabel]
		if w.Kind == operator.OwnerKind {
			name = w.Name
		} else if name != "" && selector(operator.OtherPods).Matches(podLabels) {
			continue
		}
		if name != "" {
			return &Database{operator, cluster.Key{Namespace: w.Namespace, Name: name}}
		}
	}
	return nil
}

// labelsOf are those of one of the workload's pods, or else of its template.
func labelsOf(w *cluster.Workload) labels.Set {
	switch {
	case len(w.Pods) > 0:
		return w.Pods[0].Labels
	case w.Owner != nil && w.Owner.Template != nil:
		return w.Owner.Template.Labels
	}
	return nil
}

// selector takes an empty text to select nothing. A runbook's selectors have been checked, and so have the table's.
func selector(text string) labels.Selector {
	if parsed, err := labels.Parse(text); err == nil && text != "" {
		return parsed
	}
	return labels.Nothing()
}

func (d *Database) String() string { return d.Name + " cluster " + d.Object.Name }

// Read is the action that reads the database's health.
func (d *Database) Read() *cluster.ReadFields {
	read := &cluster.ReadFields{Group: d.Group, Resource: d.Resource, Object: d.Object}
	for _, expected := range d.Healthy {
		read.Paths = append(read.Paths, expected.Field, cmp.Or(expected.SameAs, expected.Field))
	}
	read.Paths = slices.Compact(read.Paths)
	return read
}

// Judge takes what Read returned. It gives a clause with the values that are wrong or, if it is healthy, with the first value.
func (d *Database) Judge(fields map[string]string) (values string, healthy bool) {
	shown := func(field string) string { return fmt.Sprintf("%s is %s", field, cmp.Or(fields[field], "not set")) }
	var wrong []string
	for _, expected := range d.Healthy {
		switch value := fields[expected.Field]; {
		case expected.SameAs != "" && value != fields[expected.SameAs]:
			wrong = append(wrong, shown(expected.Field)+" while "+shown(expected.SameAs))
		case expected.SameAs == "" && value != expected.Value:
			wrong = append(wrong, shown(expected.Field)+", not "+expected.Value)
		}
	}
	if wrong != nil {
		return strings.Join(wrong, "; "), false
	}
	return shown(d.Healthy[0].Field), true
}
