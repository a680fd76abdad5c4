"""What kgrec needs of the machine: files that survive a crash, and the terminal."""
