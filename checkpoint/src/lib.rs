//! What a model is on disk: configuration, presets and encodings
