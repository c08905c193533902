"""GPUs behind a BMC, through Redfish."""
