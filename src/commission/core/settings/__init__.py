"""What each project defines: its registration, gates, custom fields and policy."""
