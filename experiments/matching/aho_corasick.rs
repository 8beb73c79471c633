//! The aho-corasick crate's DFA, as an engine for bench.c.
//!
//! The crate ignores case in all patterns or in none. A mixed set does as Suricata does: it
//! ignores case, and checks each match of a case-sensitive pattern again.

use aho_corasick::{AhoCorasick, AhoCorasickBuilder};
use std::{ffi::c_void, slice};

/// `struct evs_pattern`.
#[repr(C)]
pub struct Pattern {
    bytes: *const u8,
    len: u16,
    nocase: bool,
}

pub struct Engine {
    automaton: AhoCorasick<u32>,
    recheck: Vec<Option<&'static [u8]>>,
}

type OnMatch = extern "C" fn(u32, u64, u64, u32, *mut c_void) -> i32;

#[no_mangle]
pub unsafe extern "C" fn ac_compile(patterns: *const Pattern, n: usize) -> Box<Engine> {
    let patterns = slice::from_raw_parts(patterns, n);
    let text = |p: &Pattern| slice::from_raw_parts(p.bytes, p.len.into());
    let nocase = patterns.iter().any(|p| p.nocase);
    Box::new(Engine {
        automaton: AhoCorasickBuilder::new()
            .dfa(true)
            .ascii_case_insensitive(nocase)
            .build_with_size(patterns.iter().map(text))
            .expect("the automaton is too large"),
        recheck: patterns.iter().map(|p| (nocase && !p.nocase).then(|| text(p))).collect(),
    })
}

#[no_mangle]
pub extern "C" fn ac_memory(engine: &Engine) -> usize {
    engine.automaton.heap_bytes()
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
        if engine.recheck[m.pattern()].map_or(true, |text| text == &data[m.start()..m.end()]) {
            on_match(m.pattern() as u32, 0, m.end() as u64, 0, aux);
        }
    }
}
