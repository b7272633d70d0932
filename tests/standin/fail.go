package main

import (
	"bytes"
	"crypto/sha256"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// fail makes the stand-in go wrong as real servers do.
func fail(how string) {
	switch how {
	case "crash":
		log.Printf("ValueError: the model needs 2 GPUs (token %s)", os.Getenv("TOKEN"))
		for i := range 30 {
			log.Printf("stopping worker %d", i)
		}
		log.Fatal("engine shut down")
	case "memory":
		for held := [][]byte{}; len(held) < 1024; {
			held = append(held, bytes.Repeat([]byte{1}, 1<<20))
		}
	case "disk":
		if err := os.WriteFile("/scratch/weights", make([]byte, 20<<20), 0o644); err != nil {
			log.Fatal(err)
		}
	case "cpu":
		runtime.GOMAXPROCS(runtime.NumCPU())
		for range runtime.NumCPU() {
			go func() {
				for data := ([sha256.Size]byte{}); ; {
					data = sha256.Sum256(data[:])
				}
			}()
		}
	case "clean-exit":
		stop := make(chan os.Signal, 1)
		signal.Notify(stop, syscall.SIGTERM)
		go func() {
			<-stop
			os.Exit(0)
		}()
	case "deaf":
		signal.Ignore(syscall.SIGTERM)
	}
}
