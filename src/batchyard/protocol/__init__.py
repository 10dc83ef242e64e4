"""What travels between commands, the server and agents."""
