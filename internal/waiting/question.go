package waiting

// Question is something that an attended run asks. The lane that asks does nothing new until it is answered.
type Question struct {
	Kind QuestionKind
	// Subject tells the question from others of its kind in the lane. An answer holds for that kind and subject.
	Subject string
	// Text is the question in one sentence. Detail is what the operator should know before answering.
	Text   string
	Detail []string
	// Typed is what has to be typed to say yes. It is empty when a key will do.
	Typed string

	// ID is new for every question, so that a late answer cannot be taken for the next one's. The engine sets it, and
	// the fields below.
	ID         int
	Lane, Step string
	// Waits are the causes of a stall.
	Waits []Wait
}

// QuestionKind says what a question is about.
type QuestionKind int

// The kinds of question. AskStalled is withdrawn if the lane makes progress by itself.
const (
	AskCreate QuestionKind = iota
	AskDrain
	AskDelete
	AskEdit
	AskOutages
	AskStalled
)
