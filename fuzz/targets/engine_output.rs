//! Whatever an engine prints is read within bounds.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| text.split(['\n', '\r']).for_each(herd_arena::engine::check_line));
