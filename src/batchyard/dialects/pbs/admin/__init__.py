"""What administrators use: qmgr, its attributes as native settings, and pbsnodes."""
