//! The gRPC contract and its client
