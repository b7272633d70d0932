// Command timestamp-server serves Sigstore's timestamp authority with a key in memory, on 127.0.0.1, and asks no NTP server.
// Sigstore's command exits unless it can take port 2112 on every interface, so no two could run at once.
// hack/tools builds this with hack/sigstore.mod.
package main

import (
	"flag"
	"log"
	"time"

	_ "github.com/sigstore/timestamp-authority/v2/cmd/timestamp-server/app" // It sets the defaults of the settings.
	"github.com/sigstore/timestamp-authority/v2/pkg/server"
)

func main() {
	port := flag.Int("http-port", 0, "where to listen")
	flag.Parse()
	log.Fatal(server.NewRestAPIServer("127.0.0.1", *port, []string{"http"}, false, time.Minute, time.Minute).Serve())
}
