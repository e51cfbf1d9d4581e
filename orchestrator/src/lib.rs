//! Jobs, leases, results and the model registry
