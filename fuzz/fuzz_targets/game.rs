//! The game's types, in both protocols.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| oneseat_fuzz::game(data));
