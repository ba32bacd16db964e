"""What `apply` asks of a configuration, beyond its form."""
