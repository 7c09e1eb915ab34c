package trace

import "fmt"

func enumName[T ~uint8](value T, names ...string) string {
	if int(value) < len(names) && names[value] != "" {
		return names[value]
	}
	return fmt.Sprintf("unknown(%d)", uint8(value))
}

func (op Op) String() string {
	return enumName(op, "", "read", "write", "flush", "write-zeroes", "discard")
}

func (o Outcome) String() string { return enumName(o, "", "ok", "not-started", "short", "failed") }

func (c Content) String() string { return enumName(c, "unknown", "zeros", "ones", "stamp") }

func (r Reason) String() string {
	return enumName(r, "accepted", "forged", "replayed", "superseded", "expired", "stale",
		"busy", "mismatch", "not-permitted", "malformed", "over-budget", "stopped")
}

func (k RecordKind) String() string { return enumName(k, "", "start", "intent", "outcome", "dropped") }

func (s LogSync) String() string {
	return enumName(s, "memory", "always", "intents", "never", "writes")
}
