package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The annotations of a flag: the heading that it is listed under, and the word that stands for its value.
const (
	headingKey     = "heading"
	placeholderKey = "placeholder"
)

// flagColumn is where the descriptions of flags begin.
const flagColumn = 30

// addFlags adds flags to a command under one heading.
func addFlags(command *cobra.Command, heading string, define func(*pflag.FlagSet)) {
	set := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	set.SortFlags = false
	define(set)
	set.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{headingKey: {heading}} })
	command.Flags().SortFlags = false
	command.Flags().AddFlagSet(set)
}

// setUsage installs the help. A flag's usage may begin with its placeholder in back quotes, which is moved out of the
// text here, since completion shows that text too.
func setUsage(root *cobra.Command, width int) {
	root.SetUsageFunc(func(command *cobra.Command) error { return usage(command, width) })
	for _, command := range append(root.Commands(), root) {
		for _, set := range []*pflag.FlagSet{command.Flags(), command.PersistentFlags()} {
			set.VisitAll(func(flag *pflag.Flag) {
				if placeholder, text, found := strings.Cut(flag.Usage, "` "); found {
					flag.Usage = text
					_ = set.SetAnnotation(flag.Name, placeholderKey, []string{placeholder[1:]}) // The set has the flag.
				}
			})
		}
	}
}

// usage lists the flags under their headings, since `run` has some forty.
func usage(command *cobra.Command, width int) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %s\n", command.UseLine())
	if command.HasAvailableSubCommands() {
		fmt.Fprintf(&text, "  %s COMMAND [flags]\n\nCommands:\n", command.CommandPath())
		for _, sub := range command.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(&text, "  %-11s %s\n", sub.Name(), sub.Short)
			}
		}
	}
	if command.HasExample() {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", command.Example)
	}
	sections := map[string]string{}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		sections[cmp.Or(cmp.Or(flag.Annotations[headingKey]...), "Flags")] += flagHelp(flag, width)
	})
	for _, heading := range []string{"Change", "Pools", "Drain", "Consent", "Pace", "Cluster", "Flags"} {
		if sections[heading] != "" {
			fmt.Fprintf(&text, "\n%s:\n%s", heading, sections[heading])
		}
	}
	if !command.HasParent() {
		text.WriteString("\nExit codes: 0 done, 1 error, 2 bad input, 3 refused, 4 stopped part-way.\n")
	}
	_, err := fmt.Fprint(command.OutOrStdout(), text.String())
	return err
}

func flagHelp(flag *pflag.Flag, width int) string {
	name := "--" + flag.Name + " " + cmp.Or(flag.Annotations[placeholderKey]...)
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	description := ansi.Wordwrap(flag.Usage, width-flagColumn, "")
	return fmt.Sprintf("  %-*s %s\n", flagColumn-3, name, strings.ReplaceAll(description, "\n", "\n"+strings.Repeat(" ", flagColumn)))
}
