// Command kubectl-modelkeel is the kubectl plugin: it signs and verifies models, and works with ModelServers.
package main

import (
	"context"
	"os"

	"github.com/modelkeel/modelkeel/pkg/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
