//! A player is refused in one line, or prints back to itself.
#![no_main]

use herd_arena::PlayerSpec;

libfuzzer_sys::fuzz_target!(|text: &str| match text.parse::<PlayerSpec>() {
    Ok(player) => assert_eq!(player.to_string().parse::<PlayerSpec>().unwrap(), player),
    Err(refusal) => assert!(!refusal.to_string().contains(char::is_control)),
});
