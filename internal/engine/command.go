package engine

// Question is something that an attended run asks. The lane that asks does nothing new until it is answered.
type Question struct {
	// ID is new for every question, so that a late answer cannot be taken for the next one's.
	ID         int
	Kind       QuestionKind
	Lane, Step string
	// Text is the question in one sentence. Detail is what the operator should know before answering.
	Text   string
	Detail []string
	// Typed is what has to be typed to say yes. It is empty when a key will do.
	Typed string
	// Waits are the causes of a stall.
	Waits []Wait
	// WayBackAfter is what a rollback would do once the pool is deleted. It is nil for any other question.
	WayBackAfter *WayBack
}

// QuestionKind says what a question is about.
type QuestionKind string

// The kinds of question. AskStalled is withdrawn if the lane makes progress by itself.
const (
	AskCreate  QuestionKind = "create"
	AskDrain   QuestionKind = "drain"
	AskDelete  QuestionKind = "delete"
	AskEdit    QuestionKind = "edit"
	AskStalled QuestionKind = "stalled"
)

// Command is the operator's word to a running engine.
type Command interface{ command() }

type (
	// Confirm says yes to a question. For AskStalled it means: try again, and wait another stall timeout.
	Confirm struct {
		Question int
		Typed    string
	}
	// Pause keeps anything new from starting until Continue. What is under way goes on.
	Pause struct{}
	// Continue ends a Pause.
	Continue struct{}
	// Accept accepts one finding, by its exact ID, for the rest of the run. Covers are those of the Wait that showed it.
	Accept struct {
		Finding, Reason string
		Covers          []string
	}
	// Inspect asks for the Kubernetes events of the workload with this ID.
	Inspect struct{ Workload string }
	// Stop ends the invocation cleanly, leaving the run to be resumed or rolled back.
	Stop struct{ Reason string }
)

func (Confirm) command()  {}
func (Pause) command()    {}
func (Continue) command() {}
func (Accept) command()   {}
func (Inspect) command()  {}
func (Stop) command()     {}
