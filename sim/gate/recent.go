package gate

// recent is a map that keeps only its latest entries, so that a soak does not fill the memory.
// No message stays on its way while so many requests or tokens follow it.
type recent[K comparable, V any] struct{ newer, older map[K]V }

const recentEntries = 1 << 15

func (r *recent[K, V]) put(key K, value V) {
	if r.newer == nil || len(r.newer) == recentEntries {
		r.newer, r.older = map[K]V{}, r.newer
	}
	r.newer[key] = value
}

func (r *recent[K, V]) get(key K) V {
	if value, found := r.newer[key]; found {
		return value
	}
	return r.older[key]
}
