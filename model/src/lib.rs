//! The decoder, the KV cache and the inference kernels
