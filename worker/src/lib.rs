//! Takes leases and plays games in batches
