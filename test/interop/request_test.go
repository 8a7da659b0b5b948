package interop

import (
	"context"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/aether/aether/node/client"
)

func TestNativeRequestsAndGroupsCrossProtocols(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	m := openMesh(t)
	nc, native := natsSiteOf(m).connect(t, 0), m.native(t, 1, "")

	_, err := nc.QueueSubscribe("native-asks.nats", "both", func(request *nats.Msg) { _ = request.Respond([]byte("from NATS")) })
	check(t, err)
	natsFlush(t, nc)
	answer, err := native.Request(ctx, client.Message{Subject: "native-asks.nats"})
	if check(t, err); string(answer.Payload) != "from NATS" {
		t.Errorf("the native client got %q", answer.Payload)
	}

	requests, err := native.JoinQueue(ctx, "native-answers.*", "both", client.QueueOptions{Ephemeral: true})
	check(t, err)
	answerOne := func() {
		job, err := requests.Next(ctx)
		check(t, err)
		check(t, native.Reply(ctx, job.Message, client.Message{Payload: append([]byte("re: "), job.Payload...)}))
		check(t, job.Ack())
	}
	inbox := natsSubscribe(t, nc, nc.NewInbox())
	check(t, nc.PublishRequest("native-answers.nats", inbox.Subject, []byte("one")))
	if answerOne(); string(natsNext(t, inbox).Data) != "re: one" {
		t.Error("the NATS client got another answer")
	}
	asker := startProgram(t, "mosquitto_rr", mosquittoArgs(m.mqttAddr(2), "-t", "native-answers/mqtt", "-e", "native-answer/to/v1.0", "-m", "two",
		"-D", "publish", "correlation-data", "call-7", "-F", "%D|%p")...)
	if answerOne(); asker.wait(t) != 0 || asker.output.String() != "call-7|re: two\n" {
		t.Errorf("the MQTT client printed %q", asker.output.String())
	}

	// A NATS member is in the same group, so it gets what the native one leaves undone.
	_, err = native.Publish(ctx, "native-answers.undone", nil)
	check(t, err)
	_, err = requests.Next(ctx)
	check(t, err)
	member, err := nc.QueueSubscribeSync("native-answers.*", "both")
	check(t, err)
	natsFlush(t, nc)
	check(t, requests.Close())
	natsExpect(t, member, "native-answers.undone")
}
