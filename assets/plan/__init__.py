"""Each dataset's stages: what they read, what they depend on, and which code and settings decide their result."""
