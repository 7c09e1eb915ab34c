package live_test

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"

	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/live"
)

func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	listener, err := live.Listen("doorbell.sock")
	if err != nil {
		log.Fatal(err)
	}
	counters, err := live.Run(ctx, listener, live.Config{
		Image: "disk.img", SizeBytes: 1 << 30,
		LogDir: "log", Log: commitlog.FolderConfig{Policy: commitlog.SyncWrites},
		Driver: "driver.wasm", Logger: slog.Default(),
	})
	if err != nil {
		log.Fatal(err)
	}
	log.Println(counters.Requests, "requests,", counters.Incidents, "incidents")
}
