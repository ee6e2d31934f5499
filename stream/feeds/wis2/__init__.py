"""WIS2, the WMO's exchange: a broker announces data in messages, and caches serve them."""
