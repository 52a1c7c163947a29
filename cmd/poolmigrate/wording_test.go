package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// sentenceFields hold text for people, which may be reworded at any time.
var sentenceFields = []string{"Reason", "Fix", "Message", "Text", "Summary", "Title", "Description", "Next"}

// foreignText are the packages whose fields of those names hold another program's words, which have no typed form.
var foreignText = []string{"internal/gkefault", "internal/live", "internal/iac/pulumi.go"}

// dependsOnWording returns the expressions in a file that compare, cut or search a sentence, or take a step's ID apart.
// Asking whether there is a sentence at all is allowed.
func dependsOnWording(file *ast.File) (found []ast.Node) {
	isSentence := func(e ast.Expr) bool {
		field, is := e.(*ast.SelectorExpr)
		return is && slices.Contains(sentenceFields, field.Sel.Name)
	}
	isStepID := func(e ast.Expr) bool { return stepID.MatchString(types.ExprString(e)) }
	isEmpty := func(e ast.Expr) bool { return types.ExprString(e) == `""` || types.ExprString(e) == "nil" }
	ast.Inspect(file, func(node ast.Node) bool {
		depends := false
		switch node := node.(type) {
		case *ast.BinaryExpr:
			_, withLiteral := node.Y.(*ast.BasicLit)
			comparesText := isSentence(node.X) || isSentence(node.Y) || isStepID(node.X) && withLiteral
			depends = (node.Op == token.EQL || node.Op == token.NEQ) && comparesText && !isEmpty(node.Y)
		case *ast.CallExpr:
			depends = searches.MatchString(types.ExprString(node.Fun)) && (slices.ContainsFunc(node.Args, isSentence) || slices.ContainsFunc(node.Args, isStepID))
		case *ast.SwitchStmt:
			depends = node.Tag != nil && (isSentence(node.Tag) || isStepID(node.Tag))
		case *ast.SliceExpr:
			depends = isSentence(node.X) || isStepID(node.X)
		case *ast.IndexExpr:
			depends = isSentence(node.Index)
		}
		if depends {
			found = append(found, node)
		}
		return true
	})
	return found
}

var (
	searches = regexp.MustCompile(`^strings\.(Contains|Has|Cut|Index|LastIndex|Split|Fields|TrimPrefix|TrimSuffix|Replace|Equal)|\.(Match|Find\w*)String`)
	stepID   = regexp.MustCompile(`(?i)(\.Step|step\.ID|stage\.ID|\.Until)$`)
)

func TestNoBehaviourDependsOnWording(t *testing.T) {
	productFiles(t, func(name string, positions *token.FileSet, file *ast.File) {
		if slices.ContainsFunc(foreignText, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return
		}
		for _, node := range dependsOnWording(file) {
			t.Errorf("%s: decide by a typed field instead", positions.Position(node.Pos()))
		}
	})
}

func TestEachWayToDependOnWordingIsSeen(t *testing.T) {
	for code, want := range map[string]int{
		`_ = strings.HasPrefix(w.Reason, "PDB ")`: 1, `_ = a.Message == b.Message`: 1, `switch q.Text {}`: 1, `_ = f.Fix[1:]`: 1,
		`_ = seen[call.Summary]`: 1, `_ = strings.HasPrefix(event.Step, "drain-")`: 1, `_ = step.ID == "update"`: 1,
		`_ = w.Fix != ""`: 0, `_ = call.Step == stage.ID`: 0,
	} {
		file := must(parser.ParseFile(token.NewFileSet(), "", "package p; func f() {"+code+"}", 0))
		if got := len(dependsOnWording(file)); got != want {
			t.Errorf("%s: found %d, want %d", code, got, want)
		}
	}
}
