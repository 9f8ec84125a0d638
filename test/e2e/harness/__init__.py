"""What the end-to-end tests run on: real processes, and clients that share no code with Crowfly."""
