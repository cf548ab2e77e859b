package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/wire"
)

// imported stops Mosquitto, and serves what it leaves.
func (p *peer) imported(report ...string) *broker {
	t := p.t
	t.Helper()
	p.stop()
	before, to := contents(t, p.dir), t.TempDir()
	dir, out := filepath.Join(to, "data"), filepath.Join(to, "weir.toml")
	p.finish(p.program(binary, "import", "mosquitto", p.conf, "--data", dir, "--out", out)).prints(report...)
	if !maps.Equal(before, contents(t, p.dir)) {
		t.Error("the import changed Mosquitto's files")
	}
	b := &broker{t: t, dir: dir}
	b.command.Binary, b.command.Args = binary, []string{"serve", "--config", out, "--admin", "127.0.0.1:0", "--set", "log.format=json"}
	if b.start(); b.Addr != p.Addr {
		t.Fatalf("Weir listens on %s, and Mosquitto did on %s", b.Addr, p.Addr)
	}
	return b
}

func (c client) publishExactlyOnce(topic, payload string, id uint16) {
	c.t.Helper()
	c.Publish(&codec.Publish{Topic: []byte(topic), Payload: []byte(payload), QoS: 2, ID: id})
	c.expect(codec.PUBREC)
	c.Ack(codec.PUBREL, id)
	c.expect(codec.PUBCOMP)
}

func TestClientsResumeAfterAnImport(t *testing.T) {
	t.Parallel()
	for _, version := range []codec.Version{codec.V311, codec.V5} {
		t.Run(version.String(), func(t *testing.T) {
			t.Parallel()
			users := filepath.Join(t.TempDir(), "users")
			passwd(t, users, "dev")
			old := startMosquitto(t, "persistence true\npersistence_location ./\nmax_queued_messages 500\npassword_file "+users+"\n")
			device := func(b *broker, id string) client {
				connect, login := wire.Persistent(version, id), as("dev", id)
				connect.HasUserName, connect.UserName, connect.HasPassword, connect.Password = true, login.UserName, true, login.Password
				return b.dial(connect)
			}
			away, slow, sender := device(old.broker, "away"), device(old.broker, "slow"), device(old.broker, "sender")
			away.subscribe("orders/#", 1)
			away.leave()
			slow.subscribe("exact/#", 2)
			orders := series{"orders/new", 300}
			sender.sendSeries(orders, 0, 400)
			sender.send("shop/state", "open", true)

			// One exchange stops after its PUBREL, one after its PUBLISH, and one on its way in.
			sender.publishExactlyOnce("exact/a", "released", 7)
			released := slow.expect(codec.PUBLISH).ID
			slow.Ack(codec.PUBREC, released)
			slow.expect(codec.PUBREL)
			sender.publishExactlyOnce("exact/b", "sent", 8)
			sent := slow.expect(codec.PUBLISH).ID
			half := codec.Publish{Topic: []byte("exact/c"), Payload: []byte("half"), QoS: 2, ID: 9}
			sender.Publish(&half)
			sender.expect(codec.PUBREC)

			b := old.imported(`^sessions: 3$`, `^retained values: 1$`, `^not carried over: .*:1: user: `)
			b.crash()
			away, slow, sender = device(b, "away"), device(b, "slow"), device(b, "sender")
			if !away.Resumed || !slow.Resumed || !sender.Resumed {
				t.Fatalf("Session Present: %t, %t and %t", away.Resumed, slow.Resumed, sender.Resumed)
			}
			away.takeSeries(orders, 0, 400)
			half.Dup = true
			sender.Publish(&half)
			sender.expect(codec.PUBREC)
			sender.Ack(codec.PUBREL, half.ID)
			sender.expect(codec.PUBCOMP)
			sender.publishExactlyOnce("exact/d", "new", 10)
			if id := slow.expect(codec.PUBREL).ID; id != released {
				t.Errorf("PUBREL has the id %d, want %d", id, released)
			}
			if got := slow.take(); string(got.Payload) != "sent" || got.ID != sent || !got.Dup {
				t.Errorf("got %q with the id %d and DUP %t, want the resend of %d", got.Payload, got.ID, got.Dup, sent)
			}
			slow.takeText("half")
			slow.takeText("new")

			sender.send("orders/new", "live", false)
			away.takeText("live")
			away.subscribe("shop/#", 1)
			away.takeText("open")
			if conn, err := wire.Dial(b.Addr, as("", "stranger")); err == nil {
				conn.Close()
				t.Error("an anonymous client is admitted")
			}
		})
	}
}

func TestABridgesBacklogIsForwardedAfterAnImport(t *testing.T) {
	t.Parallel()
	hubAddress := freeAddress(t)
	hub := serve(t)
	hub.stop()
	hub.command.Args[2] = hubAddress.String()
	hub.start()
	hub.subscriber("archive", "site/#", 1).leave()
	old := startMosquitto(t, fmt.Sprintf("allow_anonymous true\npersistence true\nconnection up\naddress %v\nnotifications false\ntopic # out 1 data/ site/\n", hubAddress))
	hub.awaitMetric("weir_connections", 1)
	hub.stop()
	old.publisher().sendSeries(series{"data/x", 100}, 0, 50)

	old.imported(`^sessions: 1$`)
	hub.start()
	archive := hub.resume("archive")
	for number := range 50 {
		want := series{"data/x", 100}.message(number).Payload
		if got := archive.take(); string(got.Topic) != "site/x" || string(got.Payload) != string(want) {
			t.Fatalf("got %.4x on %s, want message %#x on site/x", got.Payload, got.Topic, number)
		}
	}
}
