package trace

import "fmt"

func name[T ~uint8](value T, names ...string) string {
	if int(value) < len(names) && names[value] != "" {
		return names[value]
	}
	return fmt.Sprintf("unknown(%d)", uint8(value))
}

func (op Op) String() string {
	return name(op, "", "read", "write", "flush", "write-zeroes", "discard")
}

func (o Outcome) String() string { return name(o, "", "ok", "not-started", "short", "failed") }

func (c Content) String() string { return name(c, "unknown", "zeros", "ones", "stamp") }

func (r Reason) String() string {
	return name(r, "accepted", "forged", "replayed", "superseded", "expired", "stale",
		"busy", "mismatch", "not-permitted", "malformed", "over-budget", "stopped")
}

func (k RecordKind) String() string { return name(k, "", "start", "intent", "outcome", "dropped") }

func (s LogSync) String() string { return name(s, "memory", "always", "intents", "never") }
