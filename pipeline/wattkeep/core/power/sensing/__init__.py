"""From sensors to the power of each device: metering, calibration and sensor faults."""
