//! No file makes a parser panic, and none passes for both of the limit files.

#![no_main]

use headroom_agent::parse;

libfuzzer_sys::fuzz_target!(|text: &str| {
    std::hint::black_box((
        parse::cpu_stat(text),
        parse::pressure(text),
        parse::memory_events(text),
        parse::memory_stat(text),
    ));
    let cpu = parse::cpu_max(text).map(parse::CpuMax::limit);
    assert!(cpu.is_none() || parse::memory_limit(text).is_none());
});
