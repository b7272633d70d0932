package addon

// failError is what a template says with `fail`. It is written for the server's
// author, who is shown it without its position in the platform team's template.
type failError string

func (e failError) Error() string { return string(e) }

func fail(message string) (string, error) { return "", failError(message) }
