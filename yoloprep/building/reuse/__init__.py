"""What a build takes over from the builds before it."""
