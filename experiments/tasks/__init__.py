"""The environments that the experiment scripts run on."""
