//! The aho-corasick crate's DFA, as an engine for bench.c.
//!
//! The crate ignores case in all patterns or in none. A mixed set does as Suricata does: it
//! ignores case, and checks each match of a case-sensitive pattern again.
//!
//! Debian 12 has version 0.7 of the crate, and Debian 13 version 1, for which `v1` is set.

use aho_corasick::{AhoCorasick, AhoCorasickBuilder};
use std::{ffi::c_void, slice};

/// `struct evs_pattern`.
#[repr(C)]
pub struct Pattern {
    bytes: *const u8,
    len: u16,
    nocase: bool,
}

#[cfg(not(v1))]
type Automaton = AhoCorasick<u32>;
#[cfg(v1)]
type Automaton = AhoCorasick;

pub struct Engine {
    automaton: Automaton,
    recheck: Vec<Option<&'static [u8]>>,
}

type OnMatch = extern "C" fn(u32, u64, u64, u32, *mut c_void) -> i32;

#[no_mangle]
pub unsafe extern "C" fn ac_compile(patterns: *const Pattern, n: usize) -> Box<Engine> {
    let patterns = slice::from_raw_parts(patterns, n);
    let text = |p: &Pattern| slice::from_raw_parts(p.bytes, p.len.into());
    let nocase = patterns.iter().any(|p| p.nocase);
    let mut builder = AhoCorasickBuilder::new();
    builder.ascii_case_insensitive(nocase);
    #[cfg(not(v1))]
    let built = builder.dfa(true).build_with_size(patterns.iter().map(text));
    #[cfg(v1)]
    let built = builder
        .kind(Some(aho_corasick::AhoCorasickKind::DFA))
        .build(patterns.iter().map(text));
    Box::new(Engine {
        automaton: built.expect("the automaton is too large"),
        recheck: patterns.iter().map(|p| (nocase && !p.nocase).then(|| text(p))).collect(),
    })
}

#[no_mangle]
pub extern "C" fn ac_memory(engine: &Engine) -> usize {
    #[cfg(not(v1))]
    return engine.automaton.heap_bytes();
    #[cfg(v1)]
    return engine.automaton.memory_usage();
}

#[no_mangle]
pub unsafe extern "C" fn ac_scan(
    engine: &Engine,
    data: *const u8,
    len: usize,
    on_match: OnMatch,
    aux: *mut c_void,
) {
    let data = slice::from_raw_parts(data, len);
    for m in engine.automaton.find_overlapping_iter(data) {
        #[cfg(not(v1))]
        let pattern = m.pattern();
        #[cfg(v1)]
        let pattern = m.pattern().as_usize();
        if engine.recheck[pattern].map_or(true, |text| text == &data[m.start()..m.end()]) {
            on_match(pattern as u32, 0, m.end() as u64, 0, aux);
        }
    }
}
