"""What users configure: `.commission.json`, env files and agents' settings."""
