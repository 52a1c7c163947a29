package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/live"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/runs"
)

// The values of --output. Markdown is for `plan`, and is the text of `report`.
const (
	outputText     = "text"
	outputJSON     = "json"
	outputMarkdown = "markdown"
)

// flags holds every flag's value. A pointer is nil when its flag was not given.
type flags struct {
	output, logFile, stateDir string
	connection                runs.Connection

	change                     runbook.ChangeFlags
	runbook, terraform, pulumi string
	options                    runbook.Options
	onlyPools                  []string
	// noHealthCheck is set by an empty --health-check, which drops the one that would be inherited.
	noHealthCheck bool

	yes, dryRun, takeOver, commands, list, wizard, verbose bool
	save                                                   string
}

func (f *flags) readsStdin() bool { return f.runbook == "-" || f.terraform == "-" || f.pulumi == "-" }

// check refuses what is wrong whatever the cluster is like.
func (f *flags) check(command *cobra.Command) error {
	if formats := outputsOf(command); f.output != "" && !slices.Contains(formats, f.output) {
		return display.BadInput("--output %q is not a format. Choose from: %s", f.output, strings.Join(formats, ", "))
	}
	var empty []string
	command.Flags().Visit(func(flag *pflag.Flag) {
		// An unset shell variable must not quietly mean the default cluster, or no change.
		if flag.Value.String() == "" && flag.Name != "health-check" && flag.Name != "reason" {
			empty = append(empty, "--"+flag.Name)
		}
	})
	if len(empty) > 0 {
		return display.BadInput("%s is empty: give it a value, or leave it out", strings.Join(empty, " and "))
	}
	if f.commands && !f.dryRun && command.Name() != "plan" {
		return display.BadInput("--commands prints metadata values, which do not belong in the log of a real run: add --dry-run, or leave it out")
	}
	if f.commands && f.output == outputMarkdown {
		return display.BadInput("--commands prints metadata values, which do not belong in a ticket: leave it out, or use -o text")
	}
	if source := f.connection.Credentials; source != "" && !slices.Contains(live.CredentialSources, source) {
		return display.BadInput("--credentials %q is not a source. Choose from: %s", source, strings.Join(live.CredentialSources, ", "))
	}
	f.noHealthCheck = command.Flags().Changed("health-check") && f.options.HealthCheck == ""
	if err := cmp.Or(f.options.Check(), live.ValidateHealthCheck(f.options.HealthCheck)); err != nil {
		return err
	}
	return app.CheckUntil(f.options.Until, everyStep())
}

func outputsOf(command *cobra.Command) []string {
	if command.Name() == "report" || command.Name() == "plan" {
		return []string{outputMarkdown, outputText, outputJSON}
	}
	return []string{outputText, outputJSON}
}

func (f *flags) addCluster(command *cobra.Command) {
	addFlags(command, "Cluster", func(set *pflag.FlagSet) {
		c := &f.connection
		set.StringVar(&c.Ref.Project, "project", "", "`PROJECT` the cluster's project (default: from a context named gke_PROJECT_LOCATION_CLUSTER)")
		set.StringVar(&c.Ref.Location, "location", "", "`LOCATION` its region or zone (default: from the context)")
		set.StringVar(&c.Ref.Name, "cluster", "", "`NAME` its name (default: from the context)")
		set.StringVar(&c.Kubeconfig, "kubeconfig", "", "`FILE` the kubeconfig (default: $KUBECONFIG, then ~/.kube/config)")
		set.StringVar(&c.Context, "context", "", "`NAME` its context (default: gcloud's for the cluster, or the current one)")
		set.StringVar(&f.stateDir, "state-dir", "", "`DIR` where journals are kept (default: $XDG_STATE_HOME/poolmigrate or ~/.local/state/poolmigrate)")
		set.StringVar(&c.LockNamespace, "lock-namespace", "", "`NAME` where the Lease and the journal's copy are kept (default: "+live.DefaultLockNamespace+")")
		set.StringVar(&c.Credentials, "credentials", "", "`SOURCE` where the Google token comes from: auto (default; gcloud first), gcloud or adc")
		set.StringVar(&c.GKEEndpoint, "gke-endpoint", "", "`URL` the GKE API (gRPC); http:// must be loopback")
		set.StringVar(&c.ComputeEndpoint, "compute-endpoint", "", "`URL` the Compute API (REST); http:// must be loopback")
		set.StringVar(&c.BillingEndpoint, "billing-endpoint", "", "`URL` the Cloud Billing API (REST); http:// must be loopback")
	})
}

func (f *flags) addChange(command *cobra.Command) {
	addFlags(command, "Change", func(set *pflag.FlagSet) {
		c := &f.change
		set.Var(&once{value: &c.Pool}, "pool", "`NAME` the pool to change")
		set.StringVar(&c.MachineType, "machine-type", "", "`TYPE` machine type, such as n2-standard-8")
		set.StringArrayVar(&c.Labels, "label", nil, "`KEY=VALUE` set a node label (repeatable)")
		set.StringArrayVar(&c.RemoveLabels, "remove-label", nil, "`KEY` remove a node label (repeatable)")
		set.StringArrayVar(&c.Taints, "taint", nil, "`KEY=VALUE:EFFECT` set a taint (repeatable)")
		set.StringArrayVar(&c.RemoveTaints, "remove-taint", nil, "`KEY` remove the taints with this key (repeatable)")
		set.StringVar(&c.DiskType, "disk-type", "", "`TYPE` boot disk type, such as pd-balanced")
		optionalInt(set, &c.DiskSize, "disk-size", "`GB` boot disk size")
		set.StringVar(&c.ImageType, "image-type", "", "`TYPE` node image, such as COS_CONTAINERD")
		optionalBool(set, &c.Spot, "spot", "use Spot VMs; --spot=false stops using them")
		optionalInt(set, &c.NumNodes, "num-nodes", "`N` nodes in each zone (default: as many as the fullest zone has)")
		optionalInt(set, &c.MinNodes, "min-nodes", "`N` the autoscaler's minimum in each zone")
		optionalInt(set, &c.MaxNodes, "max-nodes", "`N` the autoscaler's maximum in each zone")
		set.StringVar(&c.ServiceAccount, "service-account", "", "`EMAIL` the nodes' Google service account")
		set.StringArrayVar(&c.Set, "set", nil, "`FIELD=VALUE` set any NodePool field, such as autoscaling.enabled (repeatable)")
		set.VarP(&once{value: &f.runbook}, "file", "f", "`RUNBOOK` read the change from a runbook; - is stdin")
		set.Var(&once{value: &f.terraform}, "from-terraform", "`FILE` read it from the output of terraform show -json")
		set.Var(&once{value: &f.pulumi}, "from-pulumi", "`FILE` read it from the output of pulumi preview --json")
	})
	addFlags(command, "Pools", func(set *pflag.FlagSet) {
		o := &f.options
		set.StringVar((*string)(&o.Strategy), "strategy", "", "`NAME` recreate (keeps the name), replace (moves pods once) or in-place (default: in-place if that stops no pod, else recreate)")
		set.StringVar(&f.change.NewName, "name", "", "`NEW` the pool's new name, for replace")
		optionalBool(set, &o.Retarget, "retarget", "edit workloads that select the pool by name, for the length of the run")
		optionalInt(set, &o.MaxConcurrent, "max-concurrent", "`N` pools under way at once; 0 is all (default 1)")
		optionalInt(set, &o.TemporaryNodes, "temporary-nodes", "`N` nodes in each zone of the temporary pool; with 0 it only tests the settings")
		set.StringArrayVar(&o.FallbackMachineTypes, "fallback-machine-type", nil, "`TYPE` take this if the machine type is out of stock (repeatable, in order of preference)")
	})
}

func (f *flags) addSettings(command *cobra.Command) {
	o := &f.options
	addFlags(command, "Drain", func(set *pflag.FlagSet) {
		optionalBool(set, &o.Surge, "surge", "start a replacement first where eviction would cause downtime")
		set.Var(&optional[plan.SurgeWidth]{&o.SurgeWidth, plan.ParseSurgeWidth, "string", "a number of pods from 1, a percentage from 1% to 100%, or rollout"}, "surge-width",
			"`N|N%|rollout` start this many of each Deployment's replacements first; implies --surge")
		optionalDuration(set, &o.StallTimeout, "stall-timeout", "`DURATION` stop, or ask, after this long without progress (default 15m)")
		optionalDuration(set, &o.Settle, "settle", "`DURATION` how long a replacement must stay available before the next member, or the last old pod, goes (default 30s)")
		optionalBool(set, &o.CheckImages, "check-images", "with =false, ask no registry and pull no image ahead (default true)")
		set.Var(&optional[int]{&o.SpareNodes, runbook.ParseSpareNodes, "string", "a whole number of 0 or more, or auto"}, "spare-nodes",
			"`N|auto` move in batches, with at most N nodes in all above the pool's size")
		optionalInt(set, &o.MaxMoving, "max-moving", "`N` pods in flight at most (default: what the PDBs allow)")
	})
	addFlags(command, "Consent", func(set *pflag.FlagSet) {
		set.StringArrayVar(&o.Accept, "accept", nil, "`ID` accept a finding; * stands for any text (repeatable)")
		set.StringVar(&o.Reason, "reason", "", "`TEXT` why, for the change record")
		set.BoolVarP(&f.yes, "yes", "y", false, "do not ask before each step; it never accepts a blocker")
	})
	addFlags(command, "Pace", func(set *pflag.FlagSet) {
		set.StringVar(&o.Until, "until", "", "`STEP` stop after this step")
		optionalDuration(set, &o.Soak, "soak", "`DURATION` hold this long before each deletion (default 0s)")
		set.StringVar(&o.HealthCheck, "health-check", "", "`CHECK` a command or URL that must pass before each step and while evicting")
		set.StringVar(&o.Deadline, "deadline", "", "`TIME` start nothing new after this: 05:30, 2026-12-26T02:00:00Z or 2h")
		optionalText(set, &o.Notify, "notify", "`URL` post the start, the end and any need of a person to a Slack or Google Chat webhook")
	})
}

// once is a string flag that may not be repeated, where keeping only the last value would drop part of a change.
type once struct{ value *string }

func (o *once) String() string { return *o.value }
func (*once) Type() string     { return "string" }

func (o *once) Set(text string) error {
	if *o.value != "" && *o.value != text {
		return errors.New("it can be given only once; to change several pools, list them in a runbook for -f, as docs/runbook.md shows")
	}
	*o.value = text
	return nil
}

// optional is a flag that leaves its target nil unless it is given, so that it overrides only then.
type optional[T bool | int | ~string | time.Duration] struct {
	target     **T
	parse      func(string) (T, error)
	kind, want string
}

func (o *optional[T]) Type() string { return o.kind }

func (o *optional[T]) String() string {
	if *o.target == nil {
		return ""
	}
	return fmt.Sprint(**o.target)
}

func (o *optional[T]) Set(text string) error {
	value, err := o.parse(text)
	if err != nil {
		return errors.New("it takes " + o.want)
	}
	*o.target = &value
	return nil
}

func optionalInt(set *pflag.FlagSet, target **int, name, usage string) {
	set.Var(&optional[int]{target, strconv.Atoi, "int", "a whole number"}, name, usage)
}

func optionalDuration(set *pflag.FlagSet, target **time.Duration, name, usage string) {
	set.Var(&optional[time.Duration]{target, time.ParseDuration, "duration", "a number with a unit, such as 90s, 15m or 1h30m"}, name, usage)
}

func optionalText(set *pflag.FlagSet, target **string, name, usage string) {
	set.Var(&optional[string]{target, func(text string) (string, error) { return text, nil }, "string", ""}, name, usage)
}

func optionalBool(set *pflag.FlagSet, target **bool, name, usage string) {
	set.VarPF(&optional[bool]{target, strconv.ParseBool, "bool", "true or false"}, name, "", usage).NoOptDefVal = "true"
}

// everyStep lists the steps of every strategy, forwards and then back.
func everyStep() []string {
	everything := &plan.Plan{Groups: []*plan.Group{{}}}
	for _, strategy := range []plan.Strategy{plan.Recreate, plan.Replace} {
		everything.Pools = append(everything.Pools, &plan.Pool{Strategy: strategy, Retarget: true})
	}
	everything.Pools = append(everything.Pools, &plan.Pool{Strategy: plan.InPlace})
	var steps []string
	for _, step := range slices.Concat(everything.StepIDs(plan.Forward), everything.StepIDs(plan.Back)) {
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	return steps
}
