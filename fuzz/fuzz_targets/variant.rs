#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    colfmt_fuzz::variant::run(input);
});
