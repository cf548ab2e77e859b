package browser

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weirmq/weir/codec"
)

var sites = []string{"harbour", "north-works", "reservoir", "mill-lane"}

// fleet is a made-up water utility: meters report, services read them, and some gateways
// are away.
type fleet struct {
	b      *broker
	random *rand.Rand
	meters []client
	ticks  int
}

func newFleet(b *broker) *fleet {
	f := &fleet{b: b, random: rand.New(rand.NewPCG(1, 2))}
	f.service("historian", "+/meter/#")
	f.service("leak-detector", "harbour/meter/#", "reservoir/meter/#")
	b.connect(persistent("billing-export"), "north-works/meter/#", "mill-lane/meter/#").leave()
	b.connect(persistent("harbour-dashboard"), "harbour/meter/+/flow").leave()
	for _, site := range sites {
		b.connect(persistent("gateway-"+site), site+"/orders/#").leave()
	}
	for range 40 {
		f.addMeter()
	}
	return f
}

// service acknowledges all that it gets, until its connection ends.
func (f *fleet) service(id string, filters ...string) {
	c := f.b.connect(persistent(id), filters...)
	go func() {
		for packet, err := c.Read(); err == nil; packet, err = c.Read() {
			if packet.Publish.QoS > 0 {
				c.Ack(codec.PUBACK, packet.ID)
			}
		}
	}()
}

func meterTopic(i int, leaf string) string {
	return fmt.Sprintf("%s/meter/%04d/%s", sites[i%len(sites)], i, leaf)
}

func (f *fleet) addMeter() {
	i := len(f.meters)
	meter := f.b.connect(persistent(fmt.Sprintf("meter-%04d", i)))
	meter.retain(`{"online":true,"firmware":"2.4.1"}`, meterTopic(i, "status"))
	f.meters = append(f.meters, meter)
}

// tick is a tenth of a second in the fleet's life.
func (f *fleet) tick() {
	next := time.After(100 * time.Millisecond)
	if f.ticks++; f.ticks%3 == 0 || f.ticks > 200 && f.ticks < 300 {
		f.addMeter()
	}
	busy := 0.5 + 0.15*math.Sin(float64(f.ticks)/35)
	var reporting []client
	for i, meter := range f.meters {
		if f.random.Float64() < busy {
			reading := fmt.Appendf(nil, `{"litres_per_minute":%.1f,"bar":%.2f}`, 40*f.random.Float64(), 3+f.random.Float64())
			meter.Publish(&codec.Publish{Topic: []byte(meterTopic(i, "flow")), Payload: reading, QoS: 1, ID: 1})
			check(f.b.t, meter.Flush())
			reporting = append(reporting, meter)
		}
	}
	for _, meter := range reporting {
		meter.expect(codec.PUBACK)
	}
	site := sites[f.random.IntN(1+f.random.IntN(len(sites)))]
	f.meters[0].send(site+"/orders/valve", `{"open":0.5}`)
	for range f.random.IntN(6) {
		f.meters[0].Publish(&codec.Publish{Topic: []byte("debug/radio"), Payload: []byte("-71")})
	}
	<-next
}
