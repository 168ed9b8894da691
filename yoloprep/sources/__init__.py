"""From what the user names to references to images and their labels."""
