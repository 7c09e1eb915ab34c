package serve_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/doorbell/doorbell/sim/serve"
)

func ExampleRun() {
	listener, err := net.Listen("tcp", "127.0.0.1:0") // or serve.Listen, for a private socket
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	// Here a client would use serve.URI(listener).
	stop()

	summary, err := serve.Run(ctx, listener, serve.Config{SizeBytes: 64 << 20, Moves: []string{"all"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary.Verdict, summary.Inconclusive)
	// Output: inconclusive [no client made a request]
}
