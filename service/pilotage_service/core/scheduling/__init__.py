"""What schedulers are told, what they may place, and why a unit still waits."""
