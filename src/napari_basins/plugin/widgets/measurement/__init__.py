"""The sections of the Measure step."""
