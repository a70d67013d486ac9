"""The unattended service: configuration, state, schedules and delivery."""
