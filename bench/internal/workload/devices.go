package workload

import "fmt"

// A device's topic is fleet/PUBLISHER/DEVICE/telemetry. The device's number has a
// fixed width and distance from the end, so that it can be rewritten in place.
const (
	deviceTopic   = "fleet/%04[1]d/%08[2]d/telemetry"
	deviceDigits  = 8
	deviceFromEnd = len("/telemetry")
	maxDevices    = 100_000_000
)

func deviceName(format string, publisher, device int) string {
	return fmt.Sprintf(format, publisher, device)
}

// Device returns the number of the device that a message is about.
func (w Workload) Device(publisher int, sequence uint64) int {
	return publisher*w.Topics + int(sequence%uint64(w.Topics))
}

// SetDevice rewrites the device's number in the topic with which b ends.
func SetDevice(b []byte, device int) {
	digits := b[len(b)-deviceFromEnd-deviceDigits:]
	for i := deviceDigits - 1; i >= 0; i-- {
		digits[i], device = '0'+byte(device%10), device/10
	}
}

// deviceFilters returns a filter for each device of a publisher, in four forms
// by turns. Each matches that device's topic and no other's.
func (w Workload) deviceFilters(publisher int) []string {
	forms := [...]string{deviceTopic, "fleet/+/%08[2]d/telemetry", "fleet/%04[1]d/%08[2]d/+", "fleet/%04[1]d/%08[2]d/#"}
	filters := make([]string, w.Topics)
	for i := range filters {
		device := w.Device(publisher, uint64(i))
		filters[i] = deviceName(forms[device%len(forms)], publisher, device)
	}
	return filters
}

// ChurnFilter returns the nth filter that the crowd subscribes to. They all
// differ, and lie among the devices' filters without matching any message.
func (w Workload) ChurnFilter(n int) string {
	forms := [...]string{"fleet/%04[1]d/%08[2]d/alarm", "fleet/+/%08[2]d/alarm", "fleet/%04[1]d/%08[2]d/+/alarm"}
	publisher := n % w.Publishers
	device := w.Device(publisher, uint64(n/w.Publishers))
	return deviceName(forms[n%len(forms)], publisher, device) + fmt.Sprintf("/%d/#", n)
}
