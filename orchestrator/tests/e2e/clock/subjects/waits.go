// Waits 100 s in each of Go's ways.
package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"time"
)

const long = 100 * time.Second

func main() {
	year := time.Now().UTC().Year()
	silent, _ := net.Listen("tcp", "127.0.0.1:0")
	for name, wait := range map[string]func(){
		"sleep": func() { time.Sleep(long) },
		"ticker": func() {
			ticker := time.NewTicker(long / 10)
			defer ticker.Stop()
			for count := 0; count < 10; count++ {
				<-ticker.C
			}
		},
		"child": func() {
			limited, cancel := context.WithTimeout(context.Background(), long)
			defer cancel()
			exec.CommandContext(limited, "sleep", "500").Run()
		},
		"http": func() { (&http.Client{Timeout: long}).Get("http://" + silent.Addr().String()) },
	} {
		began := time.Now()
		wait()
		if took := time.Since(began); took < long || took > long+30*time.Second {
			panic(fmt.Sprint(name, " took ", took))
		}
	}
	fmt.Println("began in", year)
}
