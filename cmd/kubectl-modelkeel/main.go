// Command kubectl-modelkeel is the kubectl plugin: it signs and verifies models, and works with ModelServers.
package main

import (
	"context"
	"os"
	"os/signal"

	"github.com/modelkeel/modelkeel/pkg/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // A second interrupt ends even a hung read.
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
