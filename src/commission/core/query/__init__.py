"""The SQL that reads tasks and projects."""
