"""What several recipes use: shell files that they source, and a program that `pip` runs."""
