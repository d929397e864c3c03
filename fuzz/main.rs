//! Hands libFuzzer's inputs to the target that `FUZZ_TARGET` names.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| oneseat::fuzz::check(data));
