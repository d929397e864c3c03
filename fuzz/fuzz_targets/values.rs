//! Raw values, flat maps and extensions.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| oneseat_fuzz::values(data));
