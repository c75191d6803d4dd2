"""What `init` knows of each language and its tools. Nothing here runs a program or writes a file."""
