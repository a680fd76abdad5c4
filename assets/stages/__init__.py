"""What a stage is, and what it is given: its workspace and its inputs."""
