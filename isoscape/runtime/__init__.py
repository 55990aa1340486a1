"""What every job needs to run: its output folder, progress, parallel work and compiled code."""
