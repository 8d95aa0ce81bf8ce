"""What the service and its clients both speak, defined once."""
