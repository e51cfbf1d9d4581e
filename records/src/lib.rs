//! Game files in and out
