// Asks a WAT server on this machine about one stream, and prints the answer as it comes.
//
//	buf generate && WAT_TOKEN=... go run . 127.0.0.1:7350 door "Who came?"
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	watv1 "example/gen/wat/v1"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: HOST:PORT STREAM QUESTION")
	}
	if err := ask(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func ask(server, stream, question string) error {
	// Plain text is for loopback only. Elsewhere, use credentials.NewTLS.
	connection, err := grpc.NewClient(server, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+os.Getenv("WAT_TOKEN"))

	steps, err := watv1.NewReasonerServiceClient(connection).Ask(ctx, &watv1.AskRequest{Stream: stream, Question: question})
	if err != nil {
		return err
	}
	for {
		step, err := steps.Recv()
		if errors.Is(err, io.EOF) {
			fmt.Println()
			return nil
		}
		if err != nil {
			return err
		}
		for _, frame := range step.GetEvidence().GetFrames() {
			fmt.Println("Evidence:", time.Unix(int64(frame.GetTime()), 0).UTC().Format(time.RFC3339))
		}
		fmt.Print(step.GetText())
	}
}
