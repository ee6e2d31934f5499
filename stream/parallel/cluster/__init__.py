"""Running on a `distributed` cluster."""
