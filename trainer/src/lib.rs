//! Supervised training and publishing
