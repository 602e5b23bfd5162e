"""The search for the setting with the largest gap."""
