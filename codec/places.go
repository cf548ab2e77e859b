package codec

// places is a set of the spots where a property or a reason code may stand:
// one bit for each packet type, and bit 0, which no type has, for a will.
type places uint16

const (
	inWill          places = 1
	inConnect       places = 1 << CONNECT
	inConnack       places = 1 << CONNACK
	inPublish       places = 1 << PUBLISH
	inPubackPubrec  places = 1<<PUBACK | 1<<PUBREC
	inPubrelPubcomp places = 1<<PUBREL | 1<<PUBCOMP
	inSubscribe     places = 1 << SUBSCRIBE
	inSuback        places = 1 << SUBACK
	inUnsubscribe   places = 1 << UNSUBSCRIBE
	inUnsuback      places = 1 << UNSUBACK
	inDisconnect    places = 1 << DISCONNECT
	inAuth          places = 1 << AUTH

	inMessage = inPublish | inWill
	// inReply is every packet that carries a reason code.
	inReply = inConnack | inPubackPubrec | inPubrelPubcomp | inSuback | inUnsuback | inDisconnect | inAuth
)

func placeOf(t Type) places { return 1 << t }
