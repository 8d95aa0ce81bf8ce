"""Sites and their pilots, and which pilot a unit may use."""
