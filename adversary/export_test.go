package adversary

// ForgetDefined undoes every Define, so that a test can run twice in a process.
func ForgetDefined() {
	for i := range defined {
		defined[i].Store(nil)
	}
}
