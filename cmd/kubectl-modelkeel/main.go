// Command kubectl-modelkeel is the kubectl plugin: it makes keys, and signs and verifies models.
package main

import (
	"context"
	"os"

	"github.com/modelkeel/modelkeel/pkg/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
