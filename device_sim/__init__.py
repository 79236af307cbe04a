"""What runs on the device: the bundle format, the search kernel, the index and the simulator."""

from device_sim import telemetry

telemetry.switch_off()  # here, since every process of ours imports this package before onnxruntime
