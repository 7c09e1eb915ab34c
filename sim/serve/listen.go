package serve

import (
	"net"

	"github.com/doorbell/doorbell/internal/nbd"
)

// Listen makes a Unix socket that only its owner may use, and that closing the
// listener removes. It replaces no file.
func Listen(path string) (net.Listener, error) { return nbd.Listen(path) }

// URI is how NBD clients name the export on a listener.
func URI(listener net.Listener) string { return nbd.URI(listener) }
